#pragma once

#include <map>

#include "analysis/findings/diagnosis.hpp"
#include "analysis/findings/parts.hpp"

namespace profrun::analysis {

/// What a comparison needs of one run. Times are seconds a step.
struct RunDigest {
  RunDigest(const stats::Run& run, const GpuOf& gpu_of);

  std::string id;
  bool ended_well = false;
  std::vector<int> ranks;
  std::vector<double> cpu_shares;  ///< For each of them.
  std::vector<JobStep> steps;      ///< Of the steady state.
  bool is_sampled = false;
  /// What the exact means have beyond those of `steps`, which may lack rare stalls, or overrate
  /// them.
  double missed_time = 0;
  Parts missed;
  double contention = 0;
  std::map<std::string, double> ranges;   ///< The program's own, as means over ranks.
  std::map<std::string, double> kernels;  ///< As means over windows.
  Findings findings;
};

}  // namespace profrun::analysis
