#pragma once

#include <fcntl.h>

#include "launch/job.hpp"
#include "stats/run.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// Writes a launcher's last reports, and prints the summary. The last launcher of a job reports on
/// all of it. Gives the exit status of a failed gate, or 0.
int conclude(const Job& job, const store::Claim& claim, stats::Run run, bool journal_is_whole);

/// A child that writes the reports from copies of the run, so that neither a stalled disk nor a bad
/// trace can reach the supervisor. It has no threads, and so can fork safely.
class ReportProcess {
 public:
  /// Forks, so it must be made before the first thread.
  ReportProcess(const Job& job, const store::Claim& claim);

  /// Has the reports of a running job written, at a low priority. Does not wait.
  void publish(const stats::Run& run);
  [[nodiscard]] bool is_busy();
  void on_reaped(pid_t pid) { pid_ = pid == pid_ ? 0 : pid_; }
  /// Has conclude() called, and waits for it.
  int finish(const stats::Run& run, bool journal_is_whole);

 private:
  int serve();

  const Job& job_;
  const store::Claim& claim_;
  std::shared_ptr<sys::Pipe> tasks_ = std::make_shared<sys::Pipe>(sys::make_pipe());
  sys::Pipe receipts_ = sys::make_pipe(O_NONBLOCK);
  pid_t pid_ = 0;
  bool is_busy_ = false;
  sys::Worker sender_;
};

}  // namespace profrun::launch
