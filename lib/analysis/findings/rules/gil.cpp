#include "analysis/findings/steady_samples.hpp"

namespace profrun::analysis::rules {

/// The cost is the training thread's time waiting for the GIL. The place is that of the holder.
Matches gil(const Input& input) {
  const SampledCost waiting = cost_of_samples(
      input, [](const SampleKey& key) { return is_work(key) && key.gil == stats::Gil::awaited; });
  if (!waiting.is_clear()) return {};
  const StackTimes holders = samples_of(input, waiting.ranks, [](const SampleKey& key) {
    return is_steady(key, stats::Role::gil_holder);
  });
  const double step_time = input.job.step_time;
  return {{waiting.ranks, waiting.cost, GilWait{waiting.cost * step_time, step_time},
           places_of(input.stacks, holders, waiting.cost)}};
}

}  // namespace profrun::analysis::rules
