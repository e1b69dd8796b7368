#pragma once

#include "run/directory.hpp"
#include "run/run.hpp"

namespace profrun::run {

/// Folds the journals of a run, whether it is finished, live or crashed.
/// Throws std::runtime_error if the directory holds none.
Run replay(const Directory& directory);

}  // namespace profrun::run
