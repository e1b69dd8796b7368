#include "launch/process/children.hpp"

#include <unistd.h>

#include <algorithm>
#include <utility>

namespace profrun::launch {

void Children::terminate_group(pid_t leader) {
  system_.signal(-leader, SIGTERM);
  // A suspended process handles no signal until it is continued.
  system_.signal(-leader, SIGCONT);
}

bool Children::on_exit(pid_t pid, int wait_status) {
  const bool is_child = table_->remove_child(pid);
  if ((is_child || heirs_.erase(pid) > 0) && request_) adopt_heirs(*request_);
  if (!is_child || wait_status == 0) return false;
  is_clean_ = false;
  if (is_stopping()) return false;
  set_deadline();
  spared_until_ = system_.now() + std::chrono::seconds(5);
  is_termination_due_ = true;
  terminate_if_due();
  return true;
}

void Children::adopt_heirs(const StopRequest& request) {
  std::set<pid_t> above_ranks;
  const ProcessTable table = table_.copy();
  for (const auto& [pid, process] : table.rows()) {
    if (process.hello) above_ranks.insert(process_tree::topmost_above(pid).value_or(0));
  }
  for (const sys::Process& orphan : system_.members()) {
    if (orphan.parent != ::getpid() || table.has_child(orphan.pid) || heirs_.contains(orphan.pid))
      continue;
    const bool was_reached = request.reach == Reach::all || (request.reach == Reach::group &&
                                                             request.groups.contains(orphan.group));
    // A server that handles SIGHUP only reads its settings again.
    const bool is_ending =
        was_reached && request.signal != SIGHUP && sys::handles_signal(orphan.pid, request.signal);
    if (!is_ending && !above_ranks.contains(orphan.pid)) continue;
    heirs_.insert(orphan.pid);
    if (!was_reached || sys::ignores_signal(orphan.pid, request.signal))
      system_.signal(orphan.pid, SIGTERM);
  }
}

void Children::terminate_if_due() {
  if (is_held_ || !std::exchange(is_termination_due_, false)) return;
  for (const auto& [other, rank] : table_->children()) {
    if (!spared_.contains(rank)) terminate_group(other);
  }
}

void Children::ask_to_stop(int signal, Reach reach) {
  if (reach == Reach::group) signal_groups(signal);
  for (const auto& [pid, rank] : table_->children()) {
    if (reach == Reach::process) system_.signal(pid, signal);
  }
  for (const pid_t heir : heirs_) {
    if (reach != Reach::all) system_.signal(heir, signal);
  }
  on_asked_to_stop(signal, reach);
}

void Children::on_asked_to_stop(int signal, Reach reach) {
  request_ = {signal, reach, {}};
  for (const auto& [pid, rank] : table_->children()) request_->groups.insert(pid);
  if (timeout_) set_deadline();
}

void Children::forward(int signal, Reach reach) {
  if (signal == SIGWINCH) return signal_groups(signal);
  // The kernel drops SIGTSTP for a process group in a session of its own.
  if (signal == SIGTSTP || signal == SIGCONT) {
    return process_tree::signal_all(signal == SIGTSTP ? SIGSTOP : SIGCONT);
  }
  if (reach == Reach::all) return;
  // A warning such as SIGUSR1 would kill a wrapped torchrun, and a rank's loader workers.
  for (const pid_t rank : process_tree::receivers(signal, table_.copy()))
    system_.signal(rank, signal);
}

void Children::set_deadline(std::optional<Duration> sooner) {
  const Duration deadline = system_.now() + std::min(grace_, sooner.value_or(grace_));
  deadline_ = std::min(deadline, deadline_.value_or(deadline));
}

void Children::stop(std::optional<Duration> sooner) {
  is_clean_ = false;
  set_deadline(sooner);
  for (const auto& [pid, rank] : table_->children()) terminate_group(pid);
  for (const pid_t heir : heirs_) system_.signal(heir, SIGTERM);
}

void Children::end_leftovers() const {
  if (!is_clean_) process_tree::terminate_all(grace_left());
}

bool Children::tick() {
  terminate_if_due();
  if (spared_until_ && system_.now() > *spared_until_) {
    spared_until_.reset();
    for (const auto& [pid, rank] : table_->children()) {
      if (spared_.contains(rank)) terminate_group(pid);
    }
  }
  if (!deadline_ || killed_ || grace_left() > Duration{}) return false;
  for (const sys::Process& member : system_.members()) system_.signal(member.pid, SIGKILL);
  return killed_ = true;
}

Children::Duration Children::grace_left() const {
  return deadline_ ? std::max<Duration>(*deadline_ - system_.now(), Duration{}) : grace_;
}

void Children::signal_groups(int signal) const {
  // A child that is not reaped yet keeps its pid, so its group's id cannot be another's.
  for (const auto& [pid, rank] : table_->children()) system_.signal(-pid, signal);
}

}  // namespace profrun::launch
