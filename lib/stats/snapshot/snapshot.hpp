#pragma once

#include "stats/replay.hpp"
#include "stats/snapshot/detail.hpp"

/// A snapshot is one launcher's folded statistics in a file. It is only a cache of the journal, in
/// a format that changes with the code: one that another version wrote counts as missing.
namespace profrun::stats {

/// Tells a journal from the same journal when it was shorter, and from a damaged copy.
struct Fingerprint {
  uint64_t size = 0;
  uint32_t checksum = 0;

  /// Reads the whole file. Throws std::system_error if it cannot be opened.
  static Fingerprint of(const std::filesystem::path& journal);
  bool operator==(const Fingerprint&) const = default;
  PROFRUN_FIELDS(size, checksum)
};

/// The front of a snapshot: what a merge must know of all launchers before it takes the first.
struct SnapshotHead {
  Fingerprint journal;
  std::vector<int> ranks;
  Disturbances disturbances;
  PROFRUN_FIELDS(journal, ranks, disturbances)
};

/// The size of the job, as far as one launcher knows it.
int64_t job_size_in(const Run& run);

/// `launcher.run` should come from thinned().
std::string encode(const LauncherRun& launcher, const Fingerprint& journal);

/// Each of these gives none for a snapshot that is missing, damaged, or of another version.
std::optional<SnapshotHead> read_head(const std::filesystem::path& snapshot);
std::optional<SnapshotHead> decode_head(std::string_view bytes);
/// The result's `ends` have no path.
std::optional<LauncherRun> decode(std::string_view bytes);

/// Does nothing if the file cannot be written, and gives whether it was.
bool save(const std::filesystem::path& snapshot, std::string_view bytes);

}  // namespace profrun::stats
