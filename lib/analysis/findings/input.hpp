#pragma once

#include "analysis/findings/thresholds.hpp"
#include "analysis/job_profile.hpp"
#include "analysis/time_account.hpp"
#include "analysis/trace/matched_collectives.hpp"

namespace profrun::analysis::rules {

/// All that was measured of a job.
struct Input {
  const stats::Run& run;
  const JobProfile& job;
  std::vector<GpuCapture> captures;
  double processor_cost = 0;  ///< The share of the time that a processor below its best cost.
  StackTraits stacks{run.samples};
  TimeAccount time{run, stacks};
  MatchedCollectives collectives{captures};

  /// The least cost of a difference between ranks or steps. It is higher where the processor's
  /// speed changed, since allowing for that leaves an error.
  [[nodiscard]] double min_difference() const {
    return min_cost + error_of_estimates * processor_cost;
  }
};

}  // namespace profrun::analysis::rules
