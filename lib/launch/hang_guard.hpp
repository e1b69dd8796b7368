#pragma once

#include <functional>
#include <optional>

#include "launch/blame.hpp"
#include "launch/console.hpp"
#include "launch/job.hpp"
#include "launch/stack_collector.hpp"
#include "launch/watchdog.hpp"

namespace profrun::launch {

/// Shows the ranks' stacks when the job falls silent, or on request.
class HangGuard {
 public:
  HangGuard(const Job& job, const store::Directory& directory, const stats::Run& run,
            const Blame& blame, Console& console);

  Watchdog& watchdog() { return watchdog_; }

  /// Gives the job's ending once, when it has hung and must be stopped. Empty the pipes before
  /// each call.
  std::optional<store::Ending> tick(bool job_is_stopping);
  /// Calls back with the text, a little later.
  void describe(const std::function<void(std::string)>& reply);
  void finish() { log_writer_.drain(std::chrono::seconds(5)); }

 private:
  /// An alarm for which the ranks have been asked. What they sent meanwhile may yet refute it.
  struct Suspicion {
    Watchdog::Alarm alarm;
    Watchdog::Duration when;
    RankDumps dumps;
  };

  /// Gives the job's ending if it is a hang.
  std::optional<store::Ending> raise(const Suspicion& suspicion);
  [[nodiscard]] Diagnosis diagnosis_of(const RankDumps& dumps) const;
  /// Also appends it to the log.
  std::string text_of(const Diagnosis& diagnosis, const std::string& prefix);

  std::filesystem::path log_;
  const stats::Run& run_;
  const Blame& blame_;
  Console& console_;
  Watchdog watchdog_;
  StackCollector collector_;
  std::optional<Suspicion> suspicion_;
  sys::Worker log_writer_;
};

}  // namespace profrun::launch
