#include <cmath>

#include "analysis/findings/difference.hpp"
#include "analysis/findings/steady_samples.hpp"
#include "analysis/findings/step_spread.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {

/// The cost is, on each step, the slowest rank's work less the mean: what an even split would save.
Matches imbalance(const Input& input) {
  if (!input.job.is_coupled) return {};
  const std::vector<StepSpread> spreads = step_spreads(input);
  const bool has_straggler = std::ranges::any_of(input.earlier, &Match::is<Straggler>);
  const bool is_uneven = has_uneven_batches(input, spreads);
  if (has_straggler && !is_uneven) return {};
  // Beside a straggler, what counts is the spread that is left once its steady excess is gone.
  const std::vector<double> excess =
      has_straggler ? steady_excess(input, spreads) : std::vector<double>(input.job.ranks.size());
  const auto work = [&](const StepRecord& record) {
    return record.work() - excess[record.rank_index];
  };
  const auto count = static_cast<double>(spreads.size());
  std::vector<double> gaps;
  std::map<int, double> slowest_steps;  // By rank.
  PhaseSums slowest;
  PhaseSums usual;
  for (const StepSpread& spread : spreads) {
    const StepRecord& last = *std::ranges::max_element(spread.step->records, {}, work);
    gaps.push_back(std::max(work(last) - spread.mean_work, 0.0));
    ++slowest_steps[input.job.ranks[last.rank_index].rank];
    slowest.add(last, 1 / count);
    const auto ranks = static_cast<double>(spread.step->records.size());
    for (const StepRecord& record : spread.step->records) usual.add(record, 1 / count / ranks);
  }
  if (slowest_steps.size() < 2) return {};
  // The lengths of sequences have a long tail, so there fewer steps count as outliers.
  const GapCost cost(gaps, spreads, is_uneven ? 0.9 : 0.75);
  // Any jitter has a slowest rank, so the cost has to hold up against its own standard error.
  const double error = 2 * std::sqrt(variance(gaps) / count) / std::max(mean(gaps), 1e-12);
  if (cost.recurring * (1 - std::min(error, 0.5)) < input.min_difference()) return {};

  Imbalance evidence{.difference = largest_difference(slowest, usual, Among::work),
                     .is_beside_straggler = has_straggler};
  std::vector<int> ranks;
  for (const auto& [rank, steps] : slowest_steps) {
    ranks.push_back(rank);
    evidence.slowest_share = std::max(evidence.slowest_share, steps / count);
  }
  const StackTimes samples = input.job.uses_gpu ? StackTimes() : samples_of(input, ranks, is_work);
  return {{ranks, cost.total, evidence, places_of(input.stacks, samples, cost.total)}};
}

}  // namespace profrun::analysis::rules
