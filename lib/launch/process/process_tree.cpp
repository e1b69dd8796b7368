#include "launch/process/process_tree.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <map>
#include <span>
#include <thread>

#include "protocol/rank_set.hpp"
#include "sys/clock.hpp"

namespace profrun::launch::process_tree {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

std::set<pid_t> helpers;

bool was_given_a_rank(const sys::Process& process) {
  return std::ranges::any_of(protocol::rank_variables, [&](const char* name) {
    const auto own = sys::environment_of(process.pid, name);
    return own && own != sys::environment_of(process.parent, name);
  });
}

Seconds time_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<sys::Process> members() {
  std::vector<sys::Process> all = sys::descendants();
  std::erase_if(all, [ours = ::getpgrp()](const sys::Process& each) {
    return each.group == ours || helpers.contains(each.pid);
  });
  return all;
}

void add_helper(pid_t pid) { helpers.insert(pid); }

std::optional<pid_t> topmost_above(pid_t pid) {
  for (auto above = sys::parent_of(pid); above && *above > 0; above = sys::parent_of(pid)) {
    if (*above == ::getpid()) return pid;
    pid = *above;
  }
  return std::nullopt;
}

std::optional<int> rank_in_environment(pid_t pid) {
  for (const char* name :
       std::span(protocol::rank_variables).first<protocol::rank_variables.size() - 1>()) {
    // A scheduler's number for profrun's own task is inherited by all, torchrun included.
    const std::optional<std::string> text = sys::environment_of(pid, name);
    if (text && (name == protocol::rank_variables.front() || text != sys::environment(name)))
      return protocol::parse_rank(*text);
  }
  return std::nullopt;
}

void signal_all(int signal) {
  for (const sys::Process& member : members()) ::kill(member.pid, signal);
}

std::set<pid_t> receivers(int signal, const ProcessTable& table) {
  const auto has_agent = [&](pid_t pid) {
    return table.rows().contains(pid) && table.rows().at(pid).hello;
  };
  std::set<pid_t> found;
  std::map<pid_t, pid_t> nearest;  // For each member, the last candidate on the way down to it.
  std::set<pid_t> covered;         // Members below a wrapper that handles the signal.
  for (const sys::Process& member : members()) {
    const pid_t above = nearest[member.pid] = nearest[member.parent];
    const bool is_wrapper = above != 0 && !has_agent(above);
    if (covered.contains(member.parent) || (is_wrapper && sys::handles_signal(above, signal))) {
      covered.insert(member.pid);
    } else if (has_agent(member.pid) || table.has_child(member.pid) || was_given_a_rank(member)) {
      if (is_wrapper) found.erase(above);
      found.insert(nearest[member.pid] = member.pid);
    }
  }
  return found;
}

bool were_torchrun_workers_started_within(Seconds time) {
  bool any = false;
  for (const sys::Process& member : members()) {
    if (!sys::environment_of(member.pid, "TORCHELASTIC_RESTART_COUNT")) continue;
    if (time_since_boot() - member.started >= time) return false;
    any = true;
  }
  return any;
}

void terminate_all(Seconds grace) {
  signal_all(SIGTERM);
  signal_all(SIGCONT);
  const auto began = sys::monotonic_now();
  // A process stuck in a driver survives even SIGKILL.
  for (auto waited = 0ns; waited < grace + 10s; waited = sys::monotonic_now() - began) {
    while (::waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    if (members().empty()) return;
    if (waited >= grace) signal_all(SIGKILL);
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace profrun::launch::process_tree
