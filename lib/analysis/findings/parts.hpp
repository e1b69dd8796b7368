#pragma once

#include <string>

#include "analysis/findings/job_profile.hpp"

/// Names the part of a step in which two groups of steps differ.
namespace profrun::analysis {

/// The phases and the rest, as a weighted sum over turns.
struct Parts {
  stats::ByPhase<double> phases{};
  double rest = 0;

  void add(const Turn& turn, double weight);
};

struct Difference {
  std::string name;
  double here = 0;
  double elsewhere = 0;
};

/// `work` is forward, backward, the optimizer and the rest; `busy` is all but the waiting.
enum class Among { work, busy };

Difference largest_difference(const Parts& here, const Parts& elsewhere, Among among);
/// Between two groups of ranks, among their work. Here the program's own ranges are known too.
Difference largest_difference(const JobProfile& job, const std::vector<size_t>& here,
                              const std::vector<size_t>& elsewhere);
/// The range of the program's that accounts for most of such a difference in a phase.
std::optional<Difference> range_behind(const Difference& phase, const JobProfile& job,
                                       const std::vector<size_t>& here,
                                       const std::vector<size_t>& elsewhere);

}  // namespace profrun::analysis
