#include "analysis/findings/steady_samples.hpp"

#include <cmath>

namespace profrun::analysis::rules {

SampleWeight steady_weight(const Input& input, const std::vector<int>& ranks) {
  return samples_of(input, ranks, [](const SampleKey& key) { return is_steady(key); }).total;
}

double host_bound_share(const RankProfile& rank) {
  if (!rank.stats->host_times) return 1;
  const stats::Tally& bound = rank.stats->host_bound;
  if (bound.count == 0 || rank.time <= 0) return 0;
  const double stalls = rank.phases.sum<PhaseKind::stall>() + rank.contended;
  return std::max(bound.mean().count() - stalls, 0.0) / rank.time;
}

SampledCost::SampledCost(const Input& input,
                         const std::function<double(const RankProfile&)>& share) {
  if (!input.job.can_be_judged()) return;
  std::map<int, double> shares;
  double worst = 0;
  for (const RankProfile& rank : input.job.ranks) {
    const SampleWeight all = steady_weight(input, {rank.rank});
    if (all.count >= min_samples && all.seconds > 0)
      worst = std::max(worst, shares[rank.rank] = share(rank));
  }
  for (const auto& [rank, its_share] : shares) {
    if (its_share < worst / 2) continue;
    ranks.push_back(rank);
    cost += its_share;
  }
  cost = ranks.empty() ? 0 : std::min(cost / static_cast<double>(ranks.size()), 1.0);
  samples = steady_weight(input, ranks).count;
}

bool SampledCost::is_clear(double doubt) const {
  return samples > 0 && cost - doubt - 2 * std::sqrt(cost * (1 - cost) / samples) >= min_cost;
}

SampledCost cost_of_samples(const Input& input,
                            const std::function<bool(const SampleKey&)>& is_wanted) {
  return {input, [&](const RankProfile& rank) {
            return std::min(samples_of(input, {rank.rank}, is_wanted).total.seconds /
                                steady_weight(input, {rank.rank}).seconds,
                            host_bound_share(rank));
          }};
}

}  // namespace profrun::analysis::rules
