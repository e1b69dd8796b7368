#pragma once

#include <unistd.h>

#include <map>
#include <optional>

#include "analysis/failure/blame.hpp"
#include "launch/output/console.hpp"
#include "launch/process/children.hpp"
#include "launch/process/terminal.hpp"
#include "stats/observer.hpp"

namespace profrun::launch {

/// Decides what a signal means for the job, and passes it on.
///
/// A stop signal from a process is a request to end. A Ctrl-C is only passed on, since the job may
/// handle it and live on. It turns out to have been a request if a child exits soon after, or if
/// the user presses it again. A second request sets the deadline.
class JobSignals : public stats::Observer {
 public:
  JobSignals(Children& children, analysis::Blame& blame, Terminal& terminal, Console& console)
      : children_(children), blame_(blame), terminal_(terminal), console_(console) {}

  void on_signal(const OutsideSignal& outside);
  /// A signal that the terminal has sent to the first child's group, and not to profrun.
  void on_terminal_signal(int signal);
  void on_step(const stats::FoldedStep& step) override;
  /// Call before Children::on_exit().
  void on_child_exit();
  void tick();

  [[nodiscard]] bool is_suspended() const { return is_suspended_; }
  [[nodiscard]] bool user_has_stopped() const { return user_has_stopped_; }

 private:
  struct KeyPress {
    int signal = 0;
    store::Time when{};
    bool reached_all = false;          ///< If not, only the group that has the terminal got it.
    std::map<int, int> steps_since{};  ///< By rank.
  };

  void note_stop(int signal, store::Time when);
  void signal_guardian(int signal) const;

  Children& children_;
  analysis::Blame& blame_;
  Terminal& terminal_;
  Console& console_;
  pid_t guardian_ = ::getppid();
  std::optional<store::Time> asked_to_stop_at_;
  std::map<int, int> steps_long_after_request_;  ///< By rank.
  bool has_explained_wait_ = false;
  std::optional<KeyPress> key_;
  std::optional<store::Time> last_key_at_;
  bool is_suspended_ = false;
  bool user_has_stopped_ = false;
};

}  // namespace profrun::launch
