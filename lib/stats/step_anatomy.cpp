#include "stats/step_anatomy.hpp"

#include <algorithm>

namespace profrun::stats {

void StepAnatomy::add_cpu(const protocol::AgentFields& agent, StepRecord& sample) {
  sample.probe = last_probe_;
  if (!agent.cpu) return;
  // The reading also covers evaluation, which is in no step.
  const double share =
      agent.evaluation > Seconds{} ? sample.time / (sample.time + agent.evaluation) : 1;
  sample.running = static_cast<float>(Seconds(agent.cpu->running).count() * share);
  sample.queued = static_cast<float>(Seconds(agent.cpu->queued).count() * share);
  last_probe_ = static_cast<float>(Seconds(agent.cpu->probe).count());
  sample.probe = std::max(sample.probe, last_probe_);
}

void StepAnatomy::dissect(const protocol::Step& step, StepRecord& sample) {
  ByPhase<int64_t> calls{};
  for (const protocol::Timer& timer : step.timers) {
    const auto phase = protocol::from_name<Phase>(timer.name);
    if (!phase) continue;
    if (timer.kind != protocol::TimerKind::device) {
      sample.phases[*phase] += static_cast<float>(timer.total.count());
      calls[*phase] += timer.calls;
    } else if (timer.calls > 0) {
      on_device_[*phase] = timer.total.count() / static_cast<double>(timer.calls);
      is_on_device_[*phase] = true;
    }
  }
  if (step.agent) add_cpu(*step.agent, sample);
  if (std::ranges::count(is_on_device_, true) == 0) return;
  // The CPU's speed says nothing of the GPU's times.
  sample.probe = 0;

  // The GPU waits once after each backward pass. The host may have waited for more.
  calls[Phase::wait] = calls[Phase::backward];
  const float host_wait = sample.phases[Phase::wait];
  for (size_t i = 0; i < calls.size(); ++i) {
    if (!is_on_device_[i]) continue;
    sample.phases[i] = static_cast<float>(on_device_[i] * static_cast<double>(calls[i]));
  }
  sample.phases[Phase::wait] = std::max(sample.phases[Phase::wait], host_wait);

  constexpr int lateness = 2;
  const double pause = sample.phases[Phase::gc] + sample.phases[Phase::checkpoint];
  if (pause > 0.02 * sample.time.count()) steps_to_blur_ = 1 + lateness;
  sample.device_times_lag = steps_to_blur_ > 0;
  steps_to_blur_ = std::max(steps_to_blur_ - 1, 0);
}

StepRecord on_device(StepRecord host, const protocol::DeviceTime& time) {
  // A host that is ahead loses nothing while it has no CPU, or a slow one.
  const auto exposed =
      static_cast<float>(host.time > time.host_bound ? time.host_bound / host.time : 1);
  StepRecord sample = host;
  sample.running *= exposed;
  sample.queued *= exposed;
  sample.probe = 0;
  // The program's own ranges are host times.
  sample.range_time = 0;
  sample.time = time.duration.value_or(Seconds{});
  sample.has_evaluated = time.evaluation > Seconds{};
  sample.has_untimed_waits = time.has_untimed_waits;
  sample.phases = {};
  for (const protocol::Timer& timer : time.phases) {
    if (const auto phase = protocol::from_name<Phase>(timer.name))
      sample.phases[*phase] += static_cast<float>(timer.total.count());
  }
  return sample;
}

}  // namespace profrun::stats
