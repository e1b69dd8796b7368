#pragma once

#include <string>
#include <vector>

#include "protocol/scratch.hpp"
#include "store/claim.hpp"

/// If the output disk is still full when the job ends, the scratch directory outlives the launcher,
/// until `profrun report` has moved what it holds into the run directory.
namespace profrun::store {

/// Whether the trace of any of these windows is still in the scratch directory.
bool has_unsaved_traces(const protocol::Scratch& scratch,
                        const std::vector<std::string>& window_ids);

void keep_scratch(const Claim& claim, const protocol::Scratch& scratch);
bool is_kept(const protocol::Scratch& scratch);

/// Copies recovered journals out of the run's kept scratch directories, and deletes each directory
/// that holds nothing more. Call it after saving the traces of these windows. Throws
/// std::system_error if the disk is still full.
void recover_kept_scratch(const Directory& directory, const std::vector<std::string>& window_ids);

}  // namespace profrun::store
