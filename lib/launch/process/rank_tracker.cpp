#include "launch/process/rank_tracker.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "launch/failure/exit_files.hpp"
#include "launch/ingest/journal_clock.hpp"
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
  table_->set_rank(pid, rank, hello);
  handlers_.on_rank(pid);
  blame_.on_hello(pid, rank);
  if (!table_->has_child(pid)) watch(pid);
}

void RankTracker::on_exit(int rank, const protocol::Exit& exit) {
  const pid_t pid = our_pid(exit.pid_namespace, exit.pid);
  blame_.on_exit_report(pid, rank, exit, take_traceback(stacks_folder_, exit));
  if (table_->has_child(pid)) {
    if (!exit.error.empty()) handlers_.on_child_raised(rank);
    return;
  }
  if (!exit.error.empty() && !watch(pid) && !system_.is_member(pid))
    blame_.on_death(pid, std::nullopt, exit.at);
  // If its death cannot be seen, its report has to stand for that.
  if (!watched_.contains(pid)) end_attempt(pid);
}

void RankTracker::on_reaped(pid_t pid, int wait_status) {
  // Ranks below this process may have died before it, and their deaths must be recorded first.
  look_for_deaths(true);
  on_death(pid, wait_status);
}

void RankTracker::tick() {
  if (system_.now() < look_due_) return;
  look_due_ = system_.now() + std::chrono::milliseconds(30);
  look_for_deaths(false);
}

void RankTracker::look_for_deaths(bool also_with_pidfd) {
  std::vector<pid_t> dead;
  for (const auto& [pid, watched] : watched_) {
    pollfd event{watched.pidfd.get(), POLLIN, 0};
    if (watched.pidfd ? also_with_pidfd && ::poll(&event, 1, 0) > 0 : !sys::read_process(pid))
      dead.push_back(pid);
  }
  for (const pid_t pid : dead) on_watched_death(pid);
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
  if (!system_.is_member(pid)) return false;
  Watched& watched = watched_[pid] = {std::move(pidfd)};
  if (watched.pidfd)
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
  blame_.on_death(pid, wait_status, journal_time(system_.now()));
  // Folded later, the process's last steps would start the watchdog's clock again.
  handlers_.drain();
  if (wait_status != 0) take_crashes();
  end_attempt(pid);
}

void RankTracker::take_crashes() {
  for (const CrashFile& file : read_crashes(stacks_folder_)) {
    const pid_t pid = our_pid(file.pid_namespace, file.pid);
    if (file.is_worker || crashed_.contains(pid)) continue;
    // A process that is still there may not have written all of its stack, so it is read again.
    if (!system_.is_member(pid)) crashed_.insert(pid);
    blame_.on_crash(pid, file.rank, file.crash, file.when);
    if (file.crash.is_by_nccl_watchdog()) handlers_.on_watchdog_abort();
  }
}

void RankTracker::end_attempt(pid_t pid) {
  const std::optional<ProcessTable::Process> ended = table_->end_attempt(pid);
  if (ended) handlers_.on_attempt_end(*ended);
}

}  // namespace profrun::launch
