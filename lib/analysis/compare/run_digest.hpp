#pragma once

#include <map>

#include "analysis/findings/diagnosis.hpp"
#include "analysis/processor_speed.hpp"

namespace profrun::analysis {

/// What a comparison needs of one run. Times are seconds a step.
struct RunDigest : RunSteps {
  RunDigest(const stats::Run& run, const GpuOf& gpu_of);

  std::string id;
  bool ended_well = false;
  bool is_sampled = false;
  /// The exact means less the means of the sample, which may lack rare stalls, or overrate them.
  double unsampled_time = 0;
  PhaseSums unsampled;
  double contention = 0;                        ///< The share of the run that a busy host cost.
  std::map<std::string, double> ranges;         ///< The program's own, as means over ranks.
  std::map<std::string, double> kernels;        ///< As means over windows.
  std::map<std::string, std::string> settings;  ///< Those that bear on speed, by name.
  Findings findings;
  TimeAccount time;
};

/// One or more runs of the same code.
using Side = std::vector<RunDigest>;

}  // namespace profrun::analysis
