#include "launch/rank_tracker.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "launch/exit_files.hpp"
#include "launch/journal_clock.hpp"
#include "launch/process_tree.hpp"
#include "sys/pid_namespace.hpp"

namespace profrun::launch {
namespace {

/// Linux 6.15 keeps the wait status for whoever holds a pidfd. Older headers lack this struct.
std::optional<int> kept_status(int process) {
  struct Info {
    uint64_t mask;
    std::array<uint32_t, 13> unused;
    int32_t wait_status;
  };
  constexpr uint64_t has_exit = 1U << 3U;
  Info info{has_exit, {}, 0};
  const bool known =
      ::ioctl(process, _IOWR(0xFF, 11, Info), &info) == 0 && (info.mask & has_exit) != 0;
  return known ? std::optional(info.wait_status) : std::nullopt;
}

}  // namespace

void RankTracker::on_hello(int rank, const protocol::Hello& hello) {
  const pid_t pid = our_pid(hello.pid_namespace, hello.pid);
  children_.add_agent(pid);
  sentinel_.guard(pid);
  blame_.on_hello(pid, rank);
  attempts_[rank] = {pid, static_cast<pid_t>(hello.pid), children_.has(pid) || watch(pid)};
  monitored_ranks_.insert(rank);
  monitor_.on_rank(pid, rank, hello.activity);
}

void RankTracker::on_step(const stats::FoldedStep& step) {
  blame_.on_step(step.rank);
  if (step.is_first && !step.rank_was_named && monitored_ranks_.insert(step.rank).second)
    monitor_.on_pipe_rank(step.rank);
}

void RankTracker::on_exit(int rank, const protocol::Exit& exit) {
  const pid_t pid = our_pid(exit.pid_namespace, exit.pid);
  blame_.on_exit_report(pid, rank, exit, take_traceback(stacks_folder_, exit));
  if (!exit.error.empty() && children_.has(pid)) {
    children_.spare(rank);
  } else if (!exit.error.empty() && !watch(pid) && !process_tree::includes(pid)) {
    blame_.on_death(pid, std::nullopt, exit.at);
  }
  const bool is_unwatched = std::ranges::any_of(attempts_, [&](const auto& each) {
    return each.second.pid == pid && !each.second.is_watched;
  });
  if (is_unwatched) end_attempt(pid);
}

void RankTracker::on_reaped(pid_t pid, int wait_status) {
  // Ranks below this process may have died before it, and their deaths must be recorded first.
  for (auto next = watched_.begin(); next != watched_.end();) {
    const auto& [other, watched] = *next++;
    pollfd dead{watched.pidfd.get(), POLLIN, 0};
    if (::poll(&dead, 1, 0) > 0) on_watched_death(other);
  }
  on_death(pid, wait_status);
}

pid_t RankTracker::our_pid(int64_t pid_namespace, int64_t reported) {
  const auto inner = static_cast<pid_t>(reported);
  const std::optional<pid_t> outer = sys::outer_pid(pid_namespace, inner);
  if (outer == inner) return inner;
  pid_t& known = our_pids_[{pid_namespace, inner}];
  return known = outer ? *outer : known != 0 ? known : next_placeholder_++;
}

bool RankTracker::watch(pid_t pid) {
  if (watched_.contains(pid)) return true;
  constexpr long pidfd_open = 434;
  sys::Fd pidfd(static_cast<int>(::syscall(pidfd_open, pid, 0)));
  if (!pidfd || !process_tree::includes(pid)) return false;
  Watched& watched = watched_[pid] = {std::move(pidfd)};
  watched.watch = {loop_, watched.pidfd.get(), [this, pid] { on_watched_death(pid); }};
  return true;
}

void RankTracker::on_watched_death(pid_t pid) {
  const auto dead = watched_.extract(pid);
  if (!dead) return;
  const std::optional<int> status = sys::status_of_zombie(pid);
  on_death(pid, status ? status : kept_status(dead.mapped().pidfd.get()));
}

void RankTracker::on_death(pid_t pid, std::optional<int> wait_status) {
  blame_.on_death(pid, wait_status, journal_time());
  // Folded later, the process's last steps would start the watchdog's clock again.
  drain_();
  if (wait_status != 0) take_crashes();
  end_attempt(pid);
}

void RankTracker::take_crashes() {
  for (const CrashFile& file : read_crashes(stacks_folder_)) {
    const pid_t pid = our_pid(file.pid_namespace, file.pid);
    if (file.is_worker || crashed_.contains(pid)) continue;
    // A process that is still there may not have written all of its stack, so it is read again.
    if (!process_tree::includes(pid)) crashed_.insert(pid);
    blame_.on_crash(pid, file.rank, file.crash, file.when);
    if (file.crash.is_by_nccl_watchdog()) inquiry_.on_watchdog_abort();
  }
}

void RankTracker::end_attempt(pid_t pid) {
  const auto attempt =
      std::ranges::find(attempts_, pid, [](const auto& each) { return each.second.pid; });
  if (attempt == attempts_.end()) return;
  const auto ended = attempts_.extract(attempt);
  orders_.on_attempt_end(ended.key(), ended.mapped().reported_pid);
  hang_guard_.on_attempt_end(ended.key(), attempts_.empty());
}

}  // namespace profrun::launch
