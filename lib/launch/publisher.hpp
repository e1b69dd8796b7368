#pragma once

#include "launch/console.hpp"
#include "launch/supervisor.hpp"

namespace profrun::launch {

/// While the job runs, has reports written by a forked child, which works on its own snapshot of
/// the run. So neither a stalled disk nor a bad trace can reach the launcher.
class Publisher : public stats::Observer {
 public:
  Publisher(SupervisorContext& context, const stats::Run& run, Console& console)
      : context_(context), run_(run), console_(console) {}

  void request() { requested_ = true; }
  void on_window_done() override { request(); }
  /// Forks a child if one is due, and journals whether one runs. Warns once if it takes so long
  /// that the disk may have stalled.
  void tick();
  void on_reaped(pid_t pid);

  /// Repairs the journal if need be, writes the last reports, and waits for them. Gives the exit
  /// status of a failed gate, or 0.
  int finish(bool journal_is_whole);

 private:
  [[nodiscard]] std::string delay_message(std::chrono::seconds waited) const;

  SupervisorContext& context_;
  const stats::Run& run_;
  Console& console_;
  bool requested_ = false;
  pid_t child_ = 0;
  bool was_busy_ = false;
  std::chrono::nanoseconds forked_at_{};
  bool has_reported_delay_ = false;
};

}  // namespace profrun::launch
