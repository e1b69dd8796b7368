#include "analysis/findings/steady_samples.hpp"

namespace profrun::analysis::rules {

/// The cost is the time in which autograd's anomaly detection records tracebacks. Its checks of the
/// gradients cannot be told from the backward pass, so this is a lower bound.
Matches debug_mode(const Input& input) {
  const auto is_recording = [&](const SampleKey& key) {
    return is_work(key) && input.stacks[key.stack].calls(detecting_anomalies) &&
           !input.stacks[key.stack].has(compiling);
  };
  const SampledCost recording = cost_of_samples(input, is_recording);
  if (!recording.is_clear()) return {};
  const double step_time = input.job.step_time;
  return {
      {recording.ranks, recording.cost, AnomalyDetection{recording.cost * step_time, step_time},
       places_of(input.stacks, samples_of(input, recording.ranks, is_recording), recording.cost)}};
}

}  // namespace profrun::analysis::rules
