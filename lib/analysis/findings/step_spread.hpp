#pragma once

#include "analysis/findings/rules.hpp"

/// How the ranks' work differs on each step, for `straggler` and `imbalance`.
namespace profrun::analysis::rules {

struct StepSpread {
  const JobStep* step;
  const StepRecord* slowest;
  double mean_work;

  /// What an even split of the work would save.
  [[nodiscard]] double gap() const { return slowest->work() - mean_work; }
};

/// The steps on which ranks can be compared; none if those are too few.
std::vector<StepSpread> step_spreads(const Input& input);

/// The share of the steps' time that their gaps cost.
struct GapCost {
  /// `gaps` has a value for each of `spreads`.
  GapCost(const std::vector<double>& gaps, const std::vector<StepSpread>& spreads);

  double total = 0;
  /// With no gap counted for more than the upper quartile: a few outliers are not a pattern.
  double recurring = 0;
};

}  // namespace profrun::analysis::rules
