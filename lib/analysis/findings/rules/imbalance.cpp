#include <cmath>

#include "analysis/findings/difference.hpp"
#include "analysis/findings/step_spread.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {

/// The cost is, on each step, the slowest rank's work less the mean: what an even split would save.
Matches imbalance(const Input& input) {
  if (!input.job.is_coupled || std::ranges::any_of(input.earlier, &Match::is<Straggler>)) return {};
  const std::vector<StepSpread> spreads = step_spreads(input);
  const auto count = static_cast<double>(spreads.size());
  std::vector<double> gaps;
  std::map<int, double> slowest_steps;  // By rank.
  PhaseSums slowest;
  PhaseSums usual;
  for (const StepSpread& spread : spreads) {
    gaps.push_back(spread.gap());
    ++slowest_steps[input.job.ranks[spread.slowest->rank_index].rank];
    slowest.add(*spread.slowest, 1 / count);
    const auto ranks = static_cast<double>(spread.step->records.size());
    for (const StepRecord& record : spread.step->records) usual.add(record, 1 / count / ranks);
  }
  if (slowest_steps.size() < 2) return {};
  const GapCost cost(gaps, spreads);
  // Any jitter has a slowest rank, so the cost has to hold up against its own standard error.
  const double error = 2 * std::sqrt(variance(gaps) / count) / std::max(mean(gaps), 1e-12);
  if (cost.recurring * (1 - std::min(error, 0.5)) < input.min_difference()) return {};

  Imbalance evidence{largest_difference(slowest, usual, Among::work)};
  std::vector<int> ranks;
  for (const auto& [rank, steps] : slowest_steps) {
    ranks.push_back(rank);
    evidence.slowest_share = std::max(evidence.slowest_share, steps / count);
  }
  return {{ranks, cost.total, evidence}};
}

}  // namespace profrun::analysis::rules
