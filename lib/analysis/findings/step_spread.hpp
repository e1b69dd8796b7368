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

/// Each rank's mean work, less the mean of all ranks, by its index.
std::vector<double> steady_excess(const Input& input, const std::vector<StepSpread>& spreads);

/// Whether batches differ in size: each rank's forward and backward passes then rise and fall
/// together. The bar is from Lin et al., "Understanding Stragglers in Large Model Training Using
/// What-if Analysis" (OSDI 2025).
bool has_uneven_batches(const Input& input, const std::vector<StepSpread>& spreads);

/// The share of the steps' time that their gaps cost.
struct GapCost {
  /// `gaps` has a value for each of `spreads`.
  GapCost(const std::vector<double>& gaps, const std::vector<StepSpread>& spreads,
          double cap_quantile = 0.75);

  double total = 0;
  /// With no gap counted for more than that quantile: a few outliers are not a pattern.
  double recurring = 0;
};

}  // namespace profrun::analysis::rules
