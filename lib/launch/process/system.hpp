#pragma once

#include <csignal>

#include "launch/process/process_tree.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {

/// The clock and the job's processes, as the supervisor's parts see them. Tests replace both.
class System {
 public:
  virtual ~System() = default;

  [[nodiscard]] virtual std::chrono::nanoseconds now() const { return sys::monotonic_now(); }
  [[nodiscard]] virtual std::vector<sys::Process> members() const {
    return process_tree::members();
  }
  [[nodiscard]] virtual bool is_member(pid_t pid) const { return process_tree::includes(pid); }
  /// A negative `target` is a process group.
  virtual void signal(pid_t target, int signal) { ::kill(target, signal); }
};

}  // namespace profrun::launch
