#pragma once

#include <map>

#include "analysis/diagnosis.hpp"

namespace profrun::analysis {

/// What a comparison needs of one run. Times are seconds a step.
struct RunDigest {
  RunDigest(const run::Run& run, const GpuOf& gpu_of);

  std::string id;
  bool ended_well = false;
  std::vector<int> ranks;
  std::vector<double> cpu_shares;  ///< For each of them.
  std::vector<JobStep> steps;      ///< Of the steady state.
  double contention = 0;
  std::map<std::string, double> ranges;   ///< The program's own, as means over ranks.
  std::map<std::string, double> kernels;  ///< As means over windows.
  Findings findings;
};

}  // namespace profrun::analysis
