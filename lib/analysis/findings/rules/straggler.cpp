#include <cmath>

#include "analysis/findings/difference.hpp"
#include "analysis/findings/steady_samples.hpp"
#include "analysis/findings/step_spread.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {
namespace {

using Group = std::vector<const RankProfile*>;

/// Below 1 for the quarter of the steps with the widest gaps, so that no outlier picks the rank.
std::vector<double> weights_of(const std::vector<StepSpread>& spreads) {
  std::vector<double> weights;
  std::ranges::transform(spreads, std::back_inserter(weights), &StepSpread::gap);
  const double cap = quantile(weights, 0.75);
  for (double& gap : weights) gap = gap > std::max(cap, 0.0) ? cap / gap : 1;
  return weights;
}

/// For each rank, whether its work lies over 40% of the way from the median rank to the slowest.
std::vector<bool> suspects(size_t ranks, const std::vector<StepSpread>& spreads,
                           const std::vector<double>& weights) {
  std::vector<double> excess(ranks);
  for (size_t i = 0; i < spreads.size(); ++i) {
    for (const StepRecord& record : spreads[i].step->records)
      excess[record.rank_index] += weights[i] * (record.work() - spreads[i].mean_work);
  }
  const double usual = std::min(median(excess), 0.0);
  const double limit = std::max(usual + 0.4 * (std::ranges::max(excess) - usual), 0.0);
  std::vector<bool> is_slow(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) is_slow[rank] = excess[rank] > limit;
  return is_slow;
}

PhaseSums mean_phases(const Group& ranks) {
  PhaseSums sums;
  for (const RankProfile* rank : ranks) sums.add(*rank, 1 / static_cast<double>(ranks.size()));
  return sums;
}

double mean_range(const Group& ranks, const std::string& name) {
  double sum = 0;
  for (const RankProfile* rank : ranks) sum += rank->range(name);
  return sum / static_cast<double>(ranks.size());
}

/// The range of the program's that differs most, if it accounts for half of `difference`.
std::optional<Difference> range_behind(const Difference& difference, const Group& slow,
                                       const Group& others) {
  Difference largest;
  for (const auto& [name, totals] : slow.front()->stats->ranges) {
    if (protocol::from_name<Phase>(name)) continue;
    const Difference range{name, mean_range(slow, name), mean_range(others, name)};
    if (range.excess() > largest.excess()) largest = range;
  }
  if (largest.excess() <= std::max(difference.excess() / 2, 0.0)) return std::nullopt;
  return largest;
}

Straggler evidence_of(const stats::Run& run, const Group& slow, const Group& others) {
  Straggler evidence{largest_difference(mean_phases(slow), mean_phases(others), Among::work)};
  const std::optional<Difference> range = range_behind(evidence.difference, slow, others);
  if (std::holds_alternative<Phase>(evidence.difference.part)) {
    evidence.range = range;
  } else if (range) {
    evidence.difference = *range;
  }
  evidence.other_rank = std::ranges::find_if(run.ranks, [&](const auto& rank) {
                          return rank.first != slow.front()->rank;
                        })->first;
  evidence.is_throttled = std::ranges::all_of(slow, [&](const RankProfile* rank) {
    const stats::DeviceStats& device = run.ranks.at(rank->rank).device;
    return device.clock_lost > min_cost * static_cast<double>(device.timed_readings);
  });
  return evidence;
}

/// The cost of the suspects' mean excess, if it stands out from the noise of uneven batches.
std::optional<double> cost_beside_uneven_batches(const Input& input,
                                                 const std::vector<StepSpread>& spreads,
                                                 const std::vector<bool>& is_slow) {
  std::vector<double> excess;
  for (const StepSpread& spread : spreads) {
    double work = 0;
    double count = 0;
    for (const StepRecord& record : spread.step->records) {
      work += is_slow[record.rank_index] ? record.work() : 0;
      count += is_slow[record.rank_index] ? 1 : 0;
    }
    if (count > 0) excess.push_back(work / count - spread.mean_work);
  }
  if (excess.empty()) return std::nullopt;
  const double error = std::sqrt(variance(excess) / static_cast<double>(excess.size()));
  const double cost = mean(excess) / input.job.step_time;
  return mean(excess) > 5 * error && cost >= input.min_difference() ? std::optional(cost)
                                                                    : std::nullopt;
}

std::vector<int> numbers_of(const Group& ranks) {
  std::vector<int> numbers;
  std::ranges::transform(ranks, std::back_inserter(numbers), &RankProfile::rank);
  return numbers;
}

/// The ranks' work by stack, as shares of their steps.
StackTimes work_of(const Input& input, const Group& ranks) {
  StackTimes shares;
  if (const double all = steady_weight(input, numbers_of(ranks)).seconds; all > 0)
    shares.add(samples_of(input, numbers_of(ranks), is_work), 1 / all);
  return shares;
}

}  // namespace

/// The cost is, on each step, the stragglers' work less the mean: what an even split would save.
Matches straggler(const Input& input) {
  const std::vector<StepSpread> spreads = step_spreads(input);
  if (spreads.empty()) return {};
  const std::vector<RankProfile>& ranks = input.job.ranks;
  const std::vector<double> weights = weights_of(spreads);
  const std::vector<bool> is_slow = suspects(ranks.size(), spreads, weights);
  std::vector<double> gaps;
  double lost = 0;
  double lost_to_suspects = 0;
  double slowest_steps = 0;
  for (size_t i = 0; i < spreads.size(); ++i) {
    const StepSpread& spread = spreads[i];
    double work = spread.mean_work;
    for (const StepRecord& record : spread.step->records) {
      if (is_slow[record.rank_index]) work = std::max(work, record.work());
    }
    gaps.push_back(work - spread.mean_work);
    lost += weights[i] * spread.gap();
    if (!is_slow[spread.slowest->rank_index] || spread.gap() <= 0) continue;
    lost_to_suspects += weights[i] * spread.gap();
    ++slowest_steps;
  }
  Group slow;
  Group others;
  for (size_t i = 0; i < ranks.size(); ++i) (is_slow[i] ? slow : others).push_back(&ranks[i]);
  // The suspects' share of the loss must be halfway from what chance would give them to all of it.
  const double chance = static_cast<double>(slow.size()) / static_cast<double>(ranks.size());
  const GapCost cost(gaps, spreads);
  if (slow.empty() || others.empty()) return {};
  const bool is_steady =
      cost.recurring >= input.min_difference() && lost_to_suspects >= lost * (1 + chance) / 2;
  const std::optional<double> share = is_steady ? cost.total
                                      : has_uneven_batches(input, spreads)
                                          ? cost_beside_uneven_batches(input, spreads, is_slow)
                                          : std::nullopt;
  const std::vector<int> numbers = numbers_of(slow);
  const auto is_its_cause = [&](const Match& match) {
    return (match.is<GilWait>() || match.is<AnomalyDetection>()) && match.ranks == numbers &&
           match.cost >= share;
  };
  if (!share || std::ranges::any_of(input.earlier, is_its_cause)) return {};

  Straggler evidence = evidence_of(input.run, slow, others);
  evidence.slowest_share = slowest_steps / static_cast<double>(spreads.size());
  // A host that is ahead of its GPU waits for it in some line that has no part in the delay.
  const bool host_sets_pace = host_bound_share(*slow.front()) >= *share;
  return {{numbers, *share, evidence,
           host_sets_pace ? places_of_excess(input.stacks, work_of(input, slow),
                                             work_of(input, others), *share)
                          : Places()}};
}

}  // namespace profrun::analysis::rules
