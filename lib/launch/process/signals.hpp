#pragma once

#include <csignal>

namespace profrun::launch {

/// Blocks the signals that the launcher handles, so that it can take them one at a time.
class Signals {
 public:
  Signals();

  /// SIGCHLD, and the signals to pass on: all that can be caught and do not report a fault of this
  /// process. A signal that profrun's caller ignores, as nohup does, stays ignored.
  [[nodiscard]] const sigset_t& handled() const { return handled_; }
  /// Whether a child that touches the terminal from the background is stopped, and not refused.
  [[nodiscard]] bool has_job_control() const;
  /// In a child about to exec, restores the signal mask that profrun itself was given.
  void restore() const;
  /// Once the job is gone, INT and TERM end this process like any other.
  void unblock_stop_signals() const;
  /// Undoes that, for work that takes its signals itself.
  void block_stop_signals() const;

  /// Whether a signal asks the job to end.
  static bool is_stop(int signal);
  /// Whether it suspends the job, continues it, or resizes its terminal. Twice is as good as once.
  static bool is_job_control(int signal);
  /// Whether the terminal has sent it for Ctrl-C or Ctrl-backslash. `code` is its si_code.
  static bool is_key(int signal, int code);

 private:
  sigset_t handled_{};
  sigset_t original_{};
};

}  // namespace profrun::launch
