#include "analysis/findings/table/steady_samples.hpp"

namespace profrun::analysis::rules {

SampleWeight steady_weight(const Input& input, const std::vector<int>& ranks) {
  return samples_of(input, ranks, [](const SampleKey& key) { return is_steady(key); }).total;
}

double host_bound_share(const Input& input, const RankProfile& rank) {
  if (!rank.stats->host_times) return 1;
  const stats::Tally& bound = rank.stats->host_bound;
  if (bound.count == 0 || rank.time <= 0) return 0;
  const double stalls = rank.phases.sum<PhaseKind::stall>() + rank.contended;
  const double all = steady_weight(input, {rank.rank}).seconds;
  const double awaiting = samples_of(input, {rank.rank}, [&](const SampleKey& key) {
                            return is_work(key) && key.gil == stats::Gil::released &&
                                   may_await_device(input.stacks[key.stack]);
                          }).total.seconds;
  return std::clamp((bound.mean().count() - stalls) / rank.time, 0.0,
                    all > 0 ? std::max(1 - awaiting / all, 0.0) : 1);
}

}  // namespace profrun::analysis::rules
