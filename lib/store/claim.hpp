#pragma once

#include "store/directory.hpp"

/// How a launcher takes a run directory, or joins its peers in one.
namespace profrun::store {

/// A run directory made ready for a new run.
struct Claim {
  Directory directory;
  std::filesystem::path shown;  ///< The path to print for the user.
  std::filesystem::path journal_path;
  sys::Fd journal;  ///< A new, empty file. Its lock tells others that the launcher is live.
  sys::Fd lock;     ///< From lock_directory(), held until unlock_directory().
};

/// Takes `output`, or else a new folder below profrun-out. An earlier run there moves to
/// previous/, and another launcher of the same run is joined. Throws std::runtime_error with the
/// cause and the way out. `is_staging` says that the run's home is elsewhere, and this is a copy.
Claim claim_directory(const std::optional<std::string>& output, const Header& header,
                      bool is_staging = false);

/// Lets the next launcher in. Call it once the journal has its header, which names the run.
void unlock_directory(const Claim& claim);

/// Unlocks the journal, so that is_live() gives false from now on. Returns whether no other
/// launcher is live, and then deletes what only live launchers need. Hold the directory's lock.
bool retire(const Claim& claim, const Header& header);

/// Jobs with the same master address get the same run id, so only its age marks an earlier run.
bool is_of_earlier_rendezvous(const Header& header, std::chrono::seconds journal_age);

/// The date, the time and a random part.
std::string new_run_id();

}  // namespace profrun::store
