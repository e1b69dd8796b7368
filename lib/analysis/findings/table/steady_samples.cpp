#include "analysis/findings/table/steady_samples.hpp"

namespace profrun::analysis::rules {

SampleWeight steady_weight(const Input& input, const std::vector<int>& ranks) {
  return samples_of(input, ranks, [](const SampleKey& key) { return is_steady(key); }).total;
}

StackTimes helpers_at_work(const Input& input, const std::vector<int>& ranks, stats::Role role) {
  return samples_of(input, ranks, [&](const SampleKey& key) {
    const StackTraits::Stack& stack = input.stacks[key.stack];
    if (!is_steady(key, role)) return false;
    // A data set may itself wait on a queue, as for a download.
    if (stack.has(loader_worker) && stack.user != 0) return true;
    return (stack.has(loader_worker) || stack.user != 0) &&
           !stack.calls(awaiting_messages | awaiting_room);
  });
}

double share_with(const Input& input, const StackTimes& times, unsigned traits) {
  double with = 0;
  for (const auto& [stack, seconds] : times.seconds)
    with += input.stacks[stack].has(traits) ? seconds : 0;
  return with > 0 ? with / times.total.seconds : 0;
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
