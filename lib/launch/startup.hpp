#pragma once

#include "launch/relay.hpp"
#include "launch/supervisor.hpp"

namespace profrun::launch {

/// `has_terminal` says that the child stays in the session of profrun's terminal.
using OnChildStarted = std::function<void(pid_t pid, int rank, bool has_terminal)>;

/// Starts the command, once for each of this launcher's ranks. At the first that cannot be started
/// it gives up, and gives the job's ending, with the status that a shell would give.
std::optional<store::Ending> start_children(const SupervisorContext& context, Relay& relay,
                                            const OnChildStarted& on_started);

}  // namespace profrun::launch
