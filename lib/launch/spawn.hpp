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

/// Starts a program in a session of its own, so that a terminal's Ctrl-C reaches it once, through
/// the launcher. The caller reaps it. Throws std::system_error if it cannot be run.
pid_t spawn(const std::filesystem::path& program, std::vector<std::string> arguments,
            const Environment& environment, const Streams& streams, const Signals& signals);

}  // namespace profrun::launch
