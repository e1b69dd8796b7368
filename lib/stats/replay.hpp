#pragma once

#include "stats/journal_ends.hpp"
#include "store/directory.hpp"

namespace profrun::stats {

/// Folds the journals of all the launchers of a run, whether it is finished, live or crashed.
/// The run has no id if all journals were cut before their first entry. Throws std::runtime_error
/// for a file that is no journal of a known format.
Run replay(const std::vector<std::filesystem::path>& files);

/// What one launcher of a job has seen.
struct LauncherRun {
  JournalEnds ends;
  Run run;
  PROFRUN_FIELDS(ends, run)
};

/// Folds one journal as its launcher did, or else knowing all the job's disturbances beforehand.
LauncherRun replay_one(const std::filesystem::path& file, const Disturbances* of_job = nullptr);

}  // namespace profrun::stats
