#pragma once

#include "launch/output/relay.hpp"
#include "launch/supervisor.hpp"

namespace profrun::launch {

/// Raises our limit on descriptors as far as it goes; children get the one that we were given.
/// Throws if it is too low for so many ranks.
void raise_descriptor_limit(size_t ranks);

/// `has_terminal` says that the child stays in the session of profrun's terminal.
using OnChildStarted = std::function<void(pid_t pid, int rank, bool has_terminal)>;

/// Starts the command, once for each of this launcher's ranks. The caller reaps them. At the first
/// that cannot be started it gives up, and gives the job's ending, with a shell's status for that.
std::optional<store::Ending> start_children(const SupervisorContext& context, Relay& relay,
                                            const OnChildStarted& on_started);

}  // namespace profrun::launch
