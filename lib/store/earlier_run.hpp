#pragma once

#include "store/presence.hpp"

/// Moves an earlier run to previous/, when all launchers of a job arrive at once and no lock
/// orders them.
///
/// One of them signs a note, and the others wait. It lists the files first, and then makes sure
/// that no new journal has come, so it never takes a file of the new run. The journals go last: if
/// it is killed, the next launcher finds the earlier run again, and finishes the move.
namespace profrun::store {

/// The files that a run with this --filename has written, outside events/.
std::vector<std::filesystem::path> outputs_in(const Directory& directory,
                                              const std::string& filename);

enum class Move { none, under_way, abandoned };
/// Of the run with this first journal.
Move state_of_move(const std::filesystem::path& first_journal, const LivenessJudge& judge);

/// Gives false if another launcher is at it, or has done it. `journals` are sorted.
bool move_to_previous(const Directory& directory,
                      const std::vector<std::filesystem::path>& journals,
                      const LivenessJudge& judge);

}  // namespace profrun::store
