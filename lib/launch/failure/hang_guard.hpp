#pragma once

#include "analysis/failure/hang.hpp"
#include "launch/failure/start_watchdog.hpp"
#include "launch/job.hpp"
#include "launch/output/bounded_log.hpp"
#include "launch/process/system.hpp"
#include "stats/observer.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// Shows the ranks' stacks when the job falls silent, or on request.
class HangGuard : public stats::Observer {
 public:
  using EvidenceHandler = std::function<void(const analysis::HangEvidence&)>;
  struct Handlers {
    std::function<void(EvidenceHandler)> collect;  ///< Calls back once the ranks have answered.
    std::function<void(std::string)> print;
  };

  HangGuard(const System& system, const Job& job, const store::Directory& directory,
            const stats::Run& run, const analysis::Blame& blame, Handlers handlers);

  void on_step(const stats::FoldedStep& step) override;
  void on_device_time(const stats::DeviceTimedStep& step) override;
  void on_exit(int /*rank*/, const protocol::Exit& /*exit*/) override { on_activity(); }
  void on_stall(int rank, bool on) override;
  void on_activity() override;
  void on_attempt_end(int rank, bool was_the_last);

  /// The time for which the job is suspended is no silence.
  void on_suspension();

  /// Gives the job's ending once, when it has hung and must be stopped. Empty the pipes before
  /// each call. `standstill` is as in Monitor.
  std::optional<store::Ending> tick(bool job_is_stopping, Watchdog::Duration standstill);

  /// None while steps come as usual.
  [[nodiscard]] std::optional<store::Silence> silence() const;
  /// Whether the silence is long enough for a warning.
  [[nodiscard]] bool is_stalled() const;

  /// Calls back once the ranks have answered. The stacks also go to the log.
  void diagnose(const std::function<void(const analysis::HangDiagnosis&)>& handler);
  void print(const std::string& heading, const analysis::HangDiagnosis& diagnosis);
  void finish() { log_writer_.drain(std::chrono::seconds(5)); }

 private:
  /// An alarm for which the ranks have given their stacks. Their latest steps may yet refute it.
  struct UnconfirmedAlarm {
    Watchdog::Alarm kind;
    Watchdog::Duration when;
    analysis::HangEvidence evidence;
    bool is_of_start = false;
  };

  /// Prints the stacks. Gives the job's ending if the alarm is for a hang.
  std::optional<store::Ending> raise(const UnconfirmedAlarm& alarm);
  [[nodiscard]] store::Silence silence_at(Watchdog::Duration now) const;
  void log(const analysis::HangDiagnosis& diagnosis);

  const System& system_;
  std::shared_ptr<BoundedLog> log_;
  const store::Secrets& secrets_;
  const stats::Run& run_;
  const analysis::Blame& blame_;
  Handlers handlers_;
  Watchdog watchdog_;
  StartWatchdog start_watchdog_;
  std::optional<UnconfirmedAlarm> unconfirmed_;
  sys::Worker log_writer_;
};

}  // namespace profrun::launch
