#pragma once

#include <vector>

#include "run/step_sample.hpp"

namespace profrun::run {

/// What one rank's steady state was made of, in bounded memory.
///
/// The totals are exact. The sample has every step of the first 1,024, and then those whose key
/// hashes below a falling limit. So all ranks keep the same steps, in whatever order their events
/// arrive, and no period in the job can line up with the choice.
struct SteadySteps {
  int64_t count = 0;
  double time = 0;
  ByPhase<double> phases{};
  double running = 0;
  double contended = 0;  ///< The time without a CPU that profrun cannot have caused.
  std::vector<StepSample> sample;
  unsigned halvings = 0;            ///< Of the share of the steps that the sample has.
  std::vector<StepSample> slowest;  ///< The slowest first.

  void add(const StepSample& step);
  static bool is_sampled(uint64_t key, unsigned halvings);
};

}  // namespace profrun::run
