#pragma once

#include <sys/types.h>

#include <array>
#include <filesystem>
#include <string>
#include <vector>

#include "launch/environment.hpp"
#include "launch/signals.hpp"

namespace profrun::launch {

/// The descriptors that become a child's stdin, stdout and stderr; -1 leaves it ours.
using Streams = std::array<int, 3>;

/// Either way a child leads a process group, so that a Ctrl-C reaches it once, through the
/// launcher.
enum class Session { own, ours };

/// Raises our limit on descriptors as far as it goes; children get the one that we were given.
/// Throws if it is too low for so many ranks.
void raise_descriptor_limit(size_t ranks);

/// Starts a program. The caller reaps it. Throws std::system_error if it cannot be run.
pid_t spawn(const std::filesystem::path& program, std::vector<std::string> arguments,
            const Environment& environment, const Streams& streams, const Signals& signals,
            Session session);

}  // namespace profrun::launch
