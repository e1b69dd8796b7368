#include "launch/children.hpp"

#include <algorithm>

#include "launch/family.hpp"
#include "launch/signals.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {

void Children::on_exit(pid_t pid, int wait_status) {
  const auto child = running_.extract(pid);
  if (!child || wait_status == 0) return;
  failures_.push_back({child.mapped(), wait_status, is_stopping()});
  if (!is_stopping()) stop(SIGTERM);
}

void Children::forward(int signal) {
  if (Signals::is_stop(signal)) return stop(signal);
  if (signal == SIGWINCH) return signal_groups(signal);
  // The kernel drops SIGTSTP for a process group that no shell controls.
  if (signal == SIGTSTP || signal == SIGCONT) {
    return family::signal_all(signal == SIGTSTP ? SIGSTOP : SIGCONT);
  }
  // SIGUSR1 and 2 would kill a wrapped torchrun, and a rank's loader workers.
  std::set<pid_t> children;
  for (const auto& [pid, rank] : running_) children.insert(pid);
  for (const pid_t rank : family::ranks(agents_, children)) ::kill(rank, signal);
}

void Children::stop(int signal, std::optional<Duration> sooner) {
  const Duration deadline = sys::monotonic_now() + std::min(grace_, sooner.value_or(grace_));
  deadline_ = std::min(deadline, deadline_.value_or(deadline));
  signal_groups(signal);
  // A stopped process acts on nothing.
  signal_groups(SIGCONT);
}

bool Children::tick() {
  if (!deadline_ || killed_ || grace_left() > Duration{}) return false;
  family::signal_all(SIGKILL);
  return killed_ = true;
}

Children::Duration Children::grace_left() const {
  return deadline_ ? std::max<Duration>(*deadline_ - sys::monotonic_now(), Duration{}) : grace_;
}

void Children::signal_groups(int signal) const {
  // As a terminal does. A child that is not reaped yet keeps its id, and so its group's.
  for (const auto& [pid, rank] : running_) ::kill(-pid, signal);
}

}  // namespace profrun::launch
