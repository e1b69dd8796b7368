#pragma once

#include "stats/run.hpp"
#include "store/directory.hpp"

namespace profrun::stats {

struct MergeOptions {
  enum class Check {
    checksum,  ///< A snapshot counts if its journal is the same, byte for byte.
    size,      ///< For journals that have only just been written, and take too long to read.
    none,      ///< The latest snapshots, however old. No journal is read.
  };

  Check check = Check::checksum;
  /// Up to this size of all journals, a launcher's is folded again if another had a window. That is
  /// quick, and the second in which the news was on its way is a large part of so short a run.
  uint64_t short_run_bytes = uint64_t{4} << 20U;
};

/// The whole job, from its launchers' snapshots. One that is missing, stale or damaged is rebuilt
/// from its journal, on all cores. The result does not depend on which were, nor on the order of
/// `journals`. Throws as replay() does.
Run merge_snapshots(std::vector<std::filesystem::path> journals, const MergeOptions& options = {});

}  // namespace profrun::stats
