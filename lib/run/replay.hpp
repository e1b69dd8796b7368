#pragma once

#include "run/directory.hpp"
#include "run/run.hpp"

namespace profrun::run {

/// Folds the journals of all the launchers of a run, whether it is finished, live or crashed.
/// Throws std::runtime_error if none can be read.
Run replay(const std::vector<std::filesystem::path>& journals);

}  // namespace profrun::run
