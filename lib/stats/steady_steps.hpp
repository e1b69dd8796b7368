#pragma once

#include <vector>

#include "stats/step_record.hpp"

namespace profrun::stats {

/// What one rank's steady state was made of, in bounded memory.
///
/// The totals are exact. The sample has every step of the first 1,024, and then those whose key
/// hashes below a falling limit. So all ranks keep the same steps, in whatever order their events
/// arrive, and no period in the job can line up with the choice.
struct SteadySteps {
  int64_t count = 0;
  double time = 0;
  ByPhase<double> phases{};
  /// The same two, of the steps whose waits were all timed.
  int64_t fully_timed_count = 0;
  ByPhase<double> fully_timed_phases{};
  double running = 0;
  double contended = 0;  ///< The time without a CPU that profrun cannot have caused.
  std::vector<StepRecord> sample;
  unsigned halvings = 0;            ///< Of the share of the steps that the sample has.
  std::vector<StepRecord> slowest;  ///< The slowest first.

  void add(const StepRecord& step);
};

}  // namespace profrun::stats
