#pragma once

#include <algorithm>

#include "launch/process/system.hpp"

namespace profrun::test {

/// A clock that the test sets, and processes that exist only in a list.
struct FakeSystem : launch::System {
  using Signals = std::vector<std::pair<pid_t, int>>;

  [[nodiscard]] std::chrono::nanoseconds now() const override { return time; }
  [[nodiscard]] std::vector<sys::Process> members() const override { return processes; }
  [[nodiscard]] bool is_member(pid_t pid) const override {
    return std::ranges::count(processes, pid, &sys::Process::pid) > 0;
  }
  void signal(pid_t target, int signal) override { sent.emplace_back(target, signal); }

  Signals take_sent() { return std::exchange(sent, {}); }

  std::chrono::nanoseconds time = std::chrono::seconds(1000);
  std::vector<sys::Process> processes;
  Signals sent;
};

}  // namespace profrun::test
