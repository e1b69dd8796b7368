#pragma once

#include <sys/types.h>

#include <chrono>
#include <set>
#include <vector>

#include "sys/process.hpp"

/// The processes below this one. It is their subreaper, so they stay below it whatever sessions
/// they start and whichever parents die. No other process is ever signalled.
namespace profrun::launch::family {

void adopt_orphans();

/// Without our own helpers, which are in our process group.
std::vector<sys::Process> members();

bool includes(pid_t pid);

/// Signals every member once.
void signal_all(int signal);

/// The members that are ranks: those in `known`, and those that a launcher below us has given a
/// rank in their environment. Where there are none, `children`.
std::set<pid_t> ranks(const std::set<pid_t>& known, const std::set<pid_t>& children);

/// Sends SIGTERM, and after `grace` SIGKILL, until no member is left. Reaps all children.
void sweep(std::chrono::duration<double> grace);

}  // namespace profrun::launch::family
