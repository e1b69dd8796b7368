#pragma once

#include "protocol/scratch.hpp"
#include "stats/run.hpp"
#include "store/directory.hpp"

/// If the output disk is still full when the job ends, the scratch directory outlives the launcher,
/// until `profrun report` has moved what it holds into the run directory.
namespace profrun::stats {

bool has_unsaved_traces(const Run& run, const protocol::Scratch& scratch);

void keep_scratch(const store::Claim& claim, const protocol::Scratch& scratch);
bool is_kept(const protocol::Scratch& scratch);

/// Call once the run's traces have been gathered. Throws std::system_error if there is no room yet.
void take_in_leftovers(const store::Directory& directory, const Run& run);

}  // namespace profrun::stats
