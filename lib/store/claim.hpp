#pragma once

#include "store/presence.hpp"

/// How a launcher takes a run directory, or joins its peers in one, and how it leaves.
namespace profrun::store {

/// A run directory made ready for a new run.
struct Claim {
  Directory directory;
  std::filesystem::path shown;  ///< The path to print for the user.
  std::filesystem::path journal_path;
  sys::Fd journal;  ///< A new, empty file, which is locked while the launcher runs.
  /// Where a file cannot be renamed, as on Mountpoint for S3, a flushed one takes no more writes.
  bool may_flush = true;
  std::string notice;  ///< For the user, if the launcher has met another job.
};

/// Takes `output`, or else a new folder below profrun-out. An earlier run there moves to
/// previous/, and another launcher of the same run is joined: see joining.hpp. Sets the header's
/// `replaces`. Throws std::runtime_error with the cause and the way out. `is_staging` says that the
/// run's home is elsewhere, and this is a copy.
Claim claim_directory(const std::optional<std::string>& output, Header& header,
                      bool is_staging = false);

/// Whether a later run has taken the directory, since this launcher was silent for too long.
bool has_lost_directory(const Claim& claim);

/// Says that the launcher's job has ended. Gives whether it is the last launcher, and the one that
/// is to report on the whole job.
bool retire(const Claim& claim, const Header& header, bool has_succeeded);
/// Says that the launcher will write nothing more. The last deletes what only live ones need.
void leave(const Claim& claim, bool is_last, bool keeps_snapshots);

/// The date, the time and a random part.
std::string new_run_id();

}  // namespace profrun::store
