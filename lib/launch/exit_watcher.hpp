#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <optional>

#include "launch/loop.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// Notices the deaths of processes that are not our children, such as torchrun's workers.
class ExitWatcher {
 public:
  /// The status is unknown if the parent reaped the process first, on a kernel before 6.15.
  using Handler = std::function<void(pid_t pid, std::optional<int> wait_status)>;

  ExitWatcher(Loop& loop, Handler handler) : loop_(loop), handler_(std::move(handler)) {}

  /// Gives false for a process that is not our descendant, and on a kernel before 5.3.
  bool watch(pid_t pid);
  /// Calls the handler now for processes that have died since the loop last ran.
  void poll();

 private:
  struct Watched {
    sys::Fd process;
    Loop::Watch watch{};
  };

  void on_death(pid_t pid);

  Loop& loop_;
  Handler handler_;
  std::map<pid_t, Watched> watched_;
};

}  // namespace profrun::launch
