#include "launch/process_tree.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <ctime>
#include <map>
#include <sstream>
#include <thread>

#include "sys/clock.hpp"
#include "sys/files.hpp"

namespace profrun::launch::process_tree {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<double>;

pid_t helper = 0;

bool has_children() {
  siginfo_t info{};
  return ::waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

bool was_given_a_rank(const sys::Process& process) {
  constexpr std::array names = {"LOCAL_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK"};
  return std::ranges::any_of(names, [&](const char* name) {
    const auto own = sys::environment_of(process.pid, name);
    return own && own != sys::environment_of(process.parent, name);
  });
}

bool has_handler(pid_t pid, int signal) {
  const std::string status =
      sys::read_file("/proc/" + std::to_string(pid) + "/status").value_or("");
  const size_t field = status.find("SigCgt:");
  if (field == std::string::npos) return false;
  return (std::strtoull(status.c_str() + field + 7, nullptr, 16) >> (signal - 1) & 1U) != 0;
}

/// How long ago the process started. None if it is gone.
std::optional<Seconds> age_of(pid_t pid) {
  const std::string stat = sys::read_file("/proc/" + std::to_string(pid) + "/stat").value_or("");
  // The name, which may hold spaces, is field 2. The start is field 22, in ticks since the boot.
  std::istringstream fields(stat.substr(stat.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 22; ++field) fields >> skipped;
  double ticks = 0;
  timespec now{};
  if (!(fields >> ticks) || ::clock_gettime(CLOCK_BOOTTIME, &now) != 0) return std::nullopt;
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec) -
         Seconds(ticks / static_cast<double>(::sysconf(_SC_CLK_TCK)));
}

}  // namespace

void adopt_orphans() { ::prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<sys::Process> members() {
  // Reading /proc takes milliseconds on a busy node.
  if (!has_children()) return {};
  std::vector<sys::Process> all = sys::descendants();
  std::erase_if(all, [ours = ::getpgrp()](const sys::Process& each) {
    return each.group == ours || each.pid == helper;
  });
  return all;
}

void set_helper(pid_t pid) { helper = pid; }

bool includes(pid_t pid) {
  for (auto above = sys::parent_of(pid); above && *above > 0; above = sys::parent_of(*above)) {
    if (*above == ::getpid()) return true;
  }
  return false;
}

void signal_all(int signal) {
  for (const sys::Process& member : members()) ::kill(member.pid, signal);
}

std::set<pid_t> receivers(int signal, const std::set<pid_t>& agents,
                          const std::set<pid_t>& children) {
  std::set<pid_t> found;
  std::map<pid_t, pid_t> nearest;  // For each member, the last candidate on the way down to it.
  std::set<pid_t> covered;         // Members below a wrapper that handles the signal.
  for (const sys::Process& member : members()) {
    const pid_t above = nearest[member.pid] = nearest[member.parent];
    const bool is_wrapper = above != 0 && !agents.contains(above);
    if (covered.contains(member.parent) || (is_wrapper && has_handler(above, signal))) {
      covered.insert(member.pid);
    } else if (agents.contains(member.pid) || children.contains(member.pid) ||
               was_given_a_rank(member)) {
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
    const std::optional<Seconds> age = age_of(member.pid);
    if (age >= time) return false;
    any = any || age;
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
