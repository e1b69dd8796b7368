#pragma once

#include "stats/run.hpp"

namespace profrun::stats {

/// How much each rank keeps of what is only a sample. It falls with the job's size, so that all
/// ranks fit into one process. Counts, totals and percentiles do not depend on it.
struct Detail {
  static constexpr size_t all_steps = 1024;

  /// For the reports of a job of this size: everything up to 1,024 ranks, and 64 steps from 16,384.
  static Detail for_reports(int64_t ranks);
  /// For `profrun ctl status`, which must be quick.
  static Detail for_status(int64_t ranks);

  size_t steps = all_steps;  ///< The other bounds follow from this one.
};

/// A copy of one launcher's statistics, with less detail. Its latest steps stay unclassified.
Run thinned(const Run& run, Detail detail);

/// Classifies all steps by the disturbances of the whole job, and drops what reports do not need.
void freeze(Run& run, const Disturbances& of_job, Detail detail);

/// Adds all statistics that belong to no single rank, and the stack samples.
void add_shared_stats(Run& job, const Run& launcher);

}  // namespace profrun::stats
