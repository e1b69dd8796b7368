#pragma once

#include <sys/types.h>

#include <optional>

#include "launch/process/signals.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// Lets the first child use profrun's controlling terminal under the shell's job control.
///
/// The child stays in the terminal's session, in a process group of its own. When it first reads
/// there, or changes a setting, the kernel stops that group. If profrun is in the foreground, the
/// group is then given the foreground. If not, profrun stops too, and the shell says so.
///
/// A listener of ours in the group reports those stops, and keys that no longer reach profrun. The
/// child's own state would not show it: a wrapper such as `timeout` ignores these signals.
class Terminal {
 public:
  /// Construct it in the guardian, whose process group is the one that the shell knows.
  explicit Terminal(const Signals& signals);

  /// False without a controlling terminal. All other methods then do nothing.
  [[nodiscard]] bool exists() const { return static_cast<bool>(device_); }

  void share_with(pid_t group);
  /// Readable when there is a signal to take. Negative until share_with().
  [[nodiscard]] int signals() const { return signals_.get(); }
  /// A signal that the terminal has sent to the child's group.
  std::optional<int> take_signal();

  /// Gives the child's group the foreground, and lets it go on. False if that is not ours to give.
  bool hand_over();
  /// Takes the foreground if the job has it, or has died with it.
  void take_back();
  /// Takes the foreground back for good, and ends the listener.
  void finish();

 private:
  sys::Fd device_;
  pid_t own_group_;
  pid_t job_group_ = 0;
  pid_t listener_ = 0;
  sys::Fd signals_;
};

}  // namespace profrun::launch
