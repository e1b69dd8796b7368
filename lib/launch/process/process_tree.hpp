#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <set>
#include <vector>

#include "launch/process/process_table.hpp"
#include "sys/process.hpp"

/// The processes below this one. It is their subreaper, so they stay below it whatever sessions
/// they start and whichever parents die. No other process is ever signalled.
namespace profrun::launch::process_tree {

void adopt_orphans();

/// All but profrun's own helpers: those in its process group, and those given to add_helper().
std::vector<sys::Process> members();
void add_helper(pid_t pid);

/// The child of this process that `pid` is, or is below.
std::optional<pid_t> topmost_above(pid_t pid);
inline bool includes(pid_t pid) { return topmost_above(pid).has_value(); }

/// The global rank that a launcher has given a member. This blocks while that is stuck in the
/// kernel.
std::optional<int> rank_in_environment(pid_t pid);

/// Signals every member once.
void signal_all(int signal);

/// The processes that get a signal meant for the ranks. The ranks are those with an agent, and the
/// members that a launcher below us has given a rank in their environment. A wrapper around them,
/// such as a shell, gets the signal in their place if it has a handler; without one, it would only
/// die.
std::set<pid_t> receivers(int signal, const ProcessTable& table);

/// Whether there are workers of torchrun, and all were started less than `time` ago. That shows a
/// restart of ranks that only write to the pipe, and so never say which process they are.
bool were_torchrun_workers_started_within(std::chrono::duration<double> time);

/// Sends SIGTERM, and after `grace` SIGKILL, until no member is left. Reaps all children.
void terminate_all(std::chrono::duration<double> grace);

}  // namespace profrun::launch::process_tree
