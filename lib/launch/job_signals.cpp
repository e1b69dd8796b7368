#include "launch/job_signals.hpp"

#include <fmt/format.h>

#include "launch/wall_time.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

/// A second Ctrl-C within this time is a request to end.
constexpr auto repeated_key_interval = 5s;
/// A job that ends on a Ctrl-C may still finish the step under way, and close the one before.
constexpr int steps_to_forget_key = 3;

}  // namespace

/// A signal sent to both halves of the launcher, as by pkill, comes here twice.
bool JobSignals::is_duplicate(int signal, pid_t sender) {
  const auto now = sys::monotonic_now();
  const auto [earlier_sender, at] = std::exchange(last_signals_[signal], {sender, now});
  const bool duplicate = earlier_sender != sender && now - at < 200ms;
  if (duplicate) last_signals_.erase(signal);
  return duplicate;
}

void JobSignals::on_signal(int signal, pid_t sender, bool is_key) {
  if (is_duplicate(signal, sender)) return;
  if (signal == SIGTSTP) terminal_.take_back();
  if (signal == SIGTSTP || signal == SIGCONT) is_suspended_ = signal == SIGTSTP;
  const store::Time now = wall_time();
  if (is_key && (signal == SIGINT || signal == SIGQUIT) && !children_.is_stopping()) {
    const std::optional<store::Time> earlier = std::exchange(last_key_at_, now);
    if (!earlier || now - *earlier > repeated_key_interval) {
      key_ = {signal, now, true};
      return children_.signal_groups(signal);
    }
    console_.say(fmt::format("interrupted again: the job has {:g} s to end, and is then killed",
                             children_.grace_left().count()));
  }
  if (Signals::is_stop(signal)) note_stop(signal, now);
  children_.forward(signal);
}

void JobSignals::on_terminal_signal(int signal) {
  if (signal == SIGINT || signal == SIGQUIT) {
    // The job got the key before we heard of it, and may have raised by now.
    key_ = {signal, wall_time() - 100ms, false};
  } else if (signal == SIGTSTP) {
    signal_guardian(SIGTSTP);
  } else if ((signal == SIGTTIN || signal == SIGTTOU) && !terminal_.hand_over() &&
             !children_.is_stopping()) {
    is_suspended_ = true;
    signal_guardian(SIGTTIN);
  }
}

void JobSignals::on_step(const stats::FoldedStep& step) {
  if (key_ && ++key_->steps_since[step.rank] >= steps_to_forget_key) key_.reset();
}

void JobSignals::on_child_exit() {
  const std::optional<KeyPress> key = std::exchange(key_, std::nullopt);
  if (!key || children_.is_stopping() || wall_time() - key->when > children_.grace_left()) return;
  // A job that has taken the terminal is likely at a prompt, where a Ctrl-C only clears the line.
  if (!key->reached_all && wall_time() - key->when > 2s) return;
  note_stop(key->signal, key->when);
  key->reached_all ? children_.set_deadline() : children_.stop(key->signal);
}

void JobSignals::note_stop(int signal, store::Time when) {
  blame_.on_stop(when, signal);
  user_has_stopped_ = true;
}

void JobSignals::signal_guardian(int signal) const {
  if (::getppid() == guardian_) ::kill(guardian_, signal);
}

}  // namespace profrun::launch
