#pragma once

#include <sys/types.h>

#include <chrono>

#include "launch/job.hpp"
#include "protocol/scratch.hpp"

namespace profrun::launch {

/// While the job runs, has reports written by a forked child, which works on its own snapshot of
/// the run. So neither a stalled disk nor a bad trace can reach the launcher.
class Publisher : public stats::Observer {
 public:
  Publisher(const store::Claim& claim, const protocol::Scratch& scratch, Reporter& reporter)
      : claim_(claim), scratch_(scratch), reporter_(reporter) {}

  void on_window_done() override { requested_ = true; }
  void tick(const stats::Run& run);
  void on_reaped(pid_t pid);
  [[nodiscard]] bool is_busy() const { return child_ != 0; }

  /// Gives a message once, when the child has taken so long that the disk may have stalled.
  std::optional<std::string> take_delay_warning();

  /// Repairs the journal if need be, writes the last reports, and waits for them. Gives the exit
  /// status of a failed gate, or 0.
  int finish(const stats::Run& run, bool journal_is_whole);

 private:
  [[nodiscard]] std::string delay_message(std::chrono::seconds waited) const;

  const store::Claim& claim_;
  const protocol::Scratch& scratch_;
  Reporter& reporter_;
  bool requested_ = false;
  pid_t child_ = 0;
  std::chrono::nanoseconds forked_at_{};
  bool has_reported_delay_ = false;
};

}  // namespace profrun::launch
