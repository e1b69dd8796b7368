#pragma once

#include "stats/run.hpp"
#include "store/directory.hpp"

namespace profrun::stats {

/// Folds the journals of all the launchers of a run, whether it is finished, live or crashed.
/// The run has no id if all journals were cut before their first entry. Throws std::runtime_error
/// for a file that is no journal of a known format.
Run replay(const std::vector<std::filesystem::path>& files);

}  // namespace profrun::stats
