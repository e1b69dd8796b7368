#include "launch/process/job_signals.hpp"

#include <fmt/format.h>

#include "launch/ingest/journal_clock.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

/// A second Ctrl-C within this time is a request to end.
constexpr auto repeated_key_interval = 5s;
/// A job that ends on a signal may still finish the step under way, and close the one before.
constexpr int steps_to_forget_signal = 3;
/// A job that still takes steps so long after a stop signal means to go on.
constexpr auto time_to_forget_request = 60s;
constexpr auto wait_worth_explaining = 30s;

}  // namespace

void JobSignals::on_signal(const OutsideSignal& outside) {
  const auto [signal, reach, is_key, when] = outside;
  if (signal == SIGTSTP) terminal_.take_back();
  if (signal == SIGTSTP || signal == SIGCONT) is_suspended_ = signal == SIGTSTP;
  if (!Signals::is_stop(signal)) return children_.forward(signal, reach);
  // Signals that are sent together, as systemd's SIGTERM and SIGHUP are, make one request.
  bool is_repeated = asked_to_stop_at_ && when - *asked_to_stop_at_ > SignalTally::settling_time;
  if (is_key && !children_.is_stopping()) {
    const std::optional<store::Time> earlier = std::exchange(last_key_at_, when);
    is_repeated = earlier && when - *earlier <= repeated_key_interval;
    if (!is_repeated) {
      key_ = {signal, when, true};
      return children_.signal_groups(signal);
    }
  }
  if (is_repeated) {
    children_.set_deadline();
    console_.say(fmt::format("interrupted again: the job has {:.3g} s to end, and is then killed",
                             children_.grace_left().count()));
  }
  note_stop(signal, when);
  children_.ask_to_stop(signal, reach);
}

void JobSignals::tick() {
  if (!asked_to_stop_at_ || children_.has_deadline() || has_explained_wait_ ||
      journal_time() - *asked_to_stop_at_ < wait_worth_explaining)
    return;
  has_explained_wait_ = true;
  console_.say(
      "the job was told to stop, and gets the time that it needs; a second signal sets a deadline");
}

void JobSignals::on_terminal_signal(int signal) {
  if (signal == SIGINT || signal == SIGQUIT) {
    // The job got the key before we heard of it, and may have raised by now.
    key_ = {signal, journal_time() - 100ms, false};
  } else if (signal == SIGTSTP) {
    signal_guardian(SIGTSTP);
  } else if ((signal == SIGTTIN || signal == SIGTTOU) && !terminal_.hand_over() &&
             !children_.is_stopping()) {
    is_suspended_ = true;
    signal_guardian(SIGTTIN);
  }
}

void JobSignals::on_step(const stats::FoldedStep& step) {
  if (key_ && ++key_->steps_since[step.rank] >= steps_to_forget_signal) key_.reset();
  if (!asked_to_stop_at_ || journal_time() - *asked_to_stop_at_ < time_to_forget_request ||
      ++steps_long_after_request_[step.rank] < steps_to_forget_signal)
    return;
  asked_to_stop_at_.reset();
  steps_long_after_request_.clear();
  children_.forget_stop_request();
}

void JobSignals::on_child_exit() {
  const std::optional<KeyPress> key = std::exchange(key_, std::nullopt);
  if (!key || children_.is_stopping() || journal_time() - key->when > children_.grace_left())
    return;
  // A job that has taken the terminal is likely at a prompt, where a Ctrl-C only clears the line.
  if (!key->reached_all && journal_time() - key->when > 2s) return;
  note_stop(key->signal, key->when);
  if (!key->reached_all) children_.signal_groups(key->signal);
  children_.on_asked_to_stop(key->signal);
}

void JobSignals::note_stop(int signal, store::Time when) {
  blame_.on_stop(when, signal);
  user_has_stopped_ = true;
  asked_to_stop_at_ = asked_to_stop_at_.value_or(when);
}

void JobSignals::signal_guardian(int signal) const {
  if (::getppid() == guardian_) ::kill(guardian_, signal);
}

}  // namespace profrun::launch
