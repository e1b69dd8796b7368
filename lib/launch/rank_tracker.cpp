#include "launch/rank_tracker.hpp"

#include <algorithm>

#include "launch/process_tree.hpp"
#include "launch/wall_time.hpp"
#include "sys/pid_namespace.hpp"

namespace profrun::launch {

RankTracker::RankTracker(Loop& loop, Children& children, analysis::Blame& blame,
                         std::function<void()> drain,
                         std::function<void(const AttemptEnd&)> on_attempt_end)
    : children_(children),
      blame_(blame),
      drain_(std::move(drain)),
      on_attempt_end_(std::move(on_attempt_end)),
      watcher_(loop, [this](pid_t pid, std::optional<int> status) { on_death(pid, status); }) {}

void RankTracker::on_hello(int rank, const protocol::Hello& hello) {
  const pid_t pid = our_pid(hello.pid_namespace, hello.pid);
  children_.add_agent(pid);
  blame_.on_hello(pid, rank);
  attempts_[rank] = {pid, children_.has(pid) || watcher_.watch(pid)};
}

void RankTracker::on_exit(int rank, const protocol::Exit& exit) {
  const pid_t pid = our_pid(exit.pid_namespace, exit.pid);
  blame_.on_exit_report(pid, rank, exit);
  if (!exit.error.empty() && children_.has(pid)) {
    children_.spare(rank);
  } else if (!exit.error.empty() && !watcher_.watch(pid) && !process_tree::includes(pid)) {
    blame_.on_death(pid, std::nullopt, store::Time(exit.at));
  }
  const bool is_unwatched = std::ranges::any_of(attempts_, [&](const auto& each) {
    return each.second.pid == pid && !each.second.is_watched;
  });
  if (is_unwatched) end_attempt(pid);
}

void RankTracker::on_reaped(pid_t pid, int wait_status) {
  // Ranks below this process may have died before it, and their deaths must be recorded first.
  watcher_.poll();
  on_death(pid, wait_status);
}

pid_t RankTracker::our_pid(int64_t pid_namespace, int64_t reported) {
  const auto inner = static_cast<pid_t>(reported);
  const std::optional<pid_t> outer = sys::outer_pid(pid_namespace, inner);
  if (outer == inner) return inner;
  pid_t& known = our_pids_[{pid_namespace, inner}];
  return known = outer ? *outer : known != 0 ? known : next_placeholder_++;
}

pid_t RankTracker::reported_pid(pid_t ours) const {
  for (const auto& [inner, outer] : our_pids_) {
    if (outer == ours) return inner.second;
  }
  return ours;
}

void RankTracker::on_death(pid_t pid, std::optional<int> wait_status) {
  blame_.on_death(pid, wait_status, wall_time());
  // Folded later, the process's last steps would start the watchdog's clock again.
  drain_();
  end_attempt(pid);
}

void RankTracker::end_attempt(pid_t pid) {
  const auto attempt =
      std::ranges::find(attempts_, pid, [](const auto& each) { return each.second.pid; });
  if (attempt == attempts_.end()) return;
  const int rank = attempts_.extract(attempt).key();
  on_attempt_end_({rank, reported_pid(pid), !attempts_.empty()});
}

}  // namespace profrun::launch
