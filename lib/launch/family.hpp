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

/// Without our own helpers: those in our process group, and the one given to set_helper().
std::vector<sys::Process> members();
void set_helper(pid_t pid);

bool includes(pid_t pid);

/// Signals every member once.
void signal_all(int signal);

/// Whom a signal that is meant for the ranks goes to. The ranks are `agents`, and the members that
/// a launcher below us has given a rank in their environment. A wrapper around them, such as a
/// shell, gets it in their place if it has a handler; if not, it would only die.
std::set<pid_t> receivers(int signal, const std::set<pid_t>& agents,
                          const std::set<pid_t>& children);

/// Sends SIGTERM, and after `grace` SIGKILL, until no member is left. Reaps all children.
void sweep(std::chrono::duration<double> grace);

}  // namespace profrun::launch::family
