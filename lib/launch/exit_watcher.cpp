#include "launch/exit_watcher.hpp"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>

#include "launch/process_tree.hpp"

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

bool ExitWatcher::watch(pid_t pid) {
  if (watched_.contains(pid)) return true;
  constexpr long pidfd_open = 434;
  sys::Fd process(static_cast<int>(::syscall(pidfd_open, pid, 0)));
  if (!process || !process_tree::includes(pid)) return false;
  Watched& watched = watched_[pid] = {std::move(process)};
  watched.watch = {loop_, watched.process.get(), [this, pid] { on_death(pid); }};
  return true;
}

void ExitWatcher::poll() {
  for (auto next = watched_.begin(); next != watched_.end();) {
    const auto& [pid, watched] = *next++;
    pollfd dead{watched.process.get(), POLLIN, 0};
    if (::poll(&dead, 1, 0) > 0) on_death(pid);
  }
}

void ExitWatcher::on_death(pid_t pid) {
  const auto dead = watched_.extract(pid);
  if (!dead) return;
  const std::optional<int> status = sys::status_of_zombie(pid);
  handler_(pid, status ? status : kept_status(dead.mapped().process.get()));
}

}  // namespace profrun::launch
