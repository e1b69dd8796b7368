#pragma once

#include "analysis/failure/hang.hpp"
#include "launch/console.hpp"
#include "launch/job.hpp"
#include "launch/stack_collector.hpp"
#include "launch/watchdog.hpp"

namespace profrun::launch {

/// Shows the ranks' stacks when the job falls silent, or on request.
class HangGuard : public stats::Observer {
 public:
  HangGuard(const Job& job, const store::Directory& directory, const stats::Run& run,
            const analysis::Blame& blame, Console& console);

  void on_step(const stats::FoldedStep& step) override;
  void on_device_time(const stats::DeviceTimedStep& step) override;
  void on_exit(int /*rank*/, const protocol::Exit& /*exit*/) override { on_activity(); }
  void on_stall(int rank, bool on) override;
  void on_activity() override;
  void on_attempt_end(int rank, bool was_the_last);

  /// Gives the job's ending once, when it has hung and must be stopped. Empty the pipes before
  /// each call.
  std::optional<store::Ending> tick(bool job_is_stopping);
  /// Calls back with the ranks' stacks as text, once they have answered.
  void describe(const std::function<void(std::string)>& reply);
  void finish() { log_writer_.drain(std::chrono::seconds(5)); }

 private:
  /// An alarm for which the ranks have given their stacks. Their latest steps may yet refute it.
  struct UnconfirmedAlarm {
    Watchdog::Alarm kind;
    Watchdog::Duration when;
    analysis::HangEvidence evidence;
  };

  /// Prints the stacks. Gives the job's ending if the alarm is for a hang.
  std::optional<store::Ending> raise(const UnconfirmedAlarm& alarm);
  [[nodiscard]] analysis::HangDiagnosis diagnose(analysis::HangEvidence evidence) const;
  /// Appends the diagnosis to the stacks log, and gives the same text.
  std::string log(const analysis::HangDiagnosis& diagnosis, const std::string& prefix);

  std::filesystem::path log_;
  const stats::Run& run_;
  const analysis::Blame& blame_;
  Console& console_;
  Watchdog watchdog_;
  StackCollector collector_;
  std::optional<UnconfirmedAlarm> unconfirmed_;
  sys::Worker log_writer_;
};

}  // namespace profrun::launch
