#pragma once

#include <vector>

#include "stats/step_record.hpp"

namespace profrun::stats {

/// Totals and a sample of one rank's steady steps, in bounded memory.
///
/// The totals are exact. The sample has every step of the first 1,024, and then those whose key
/// hashes below a falling limit. So all ranks keep the same steps, in whatever order their events
/// arrive, and no period in the job can line up with the choice.
struct SteadySteps {
  int64_t count = 0;
  double time = 0;
  ByPhase<double> phases{};
  /// The count and the phases of the steps whose waits were all timed.
  int64_t fully_timed_count = 0;
  ByPhase<double> fully_timed_phases{};
  std::array<double, gauges.size()> gauge_totals{};
  double contended = 0;  ///< The time without a CPU that profrun cannot have caused.
  std::vector<StepRecord> sample;
  uint64_t hash_limit = UINT64_MAX;  ///< The sample has the steps whose hash is no higher.
  std::vector<StepRecord> slowest;   ///< The slowest first.

  void add(const StepRecord& step);
  /// Lowers the limit until the sample has about `kept` steps.
  void thin(size_t kept);
  [[nodiscard]] double mean(Gauge gauge) const;
  PROFRUN_FIELDS(count, time, phases, fully_timed_count, fully_timed_phases, gauge_totals,
                 contended, sample, hash_limit, slowest)
};

}  // namespace profrun::stats
