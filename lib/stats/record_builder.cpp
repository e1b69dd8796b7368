#include "stats/record_builder.hpp"

#include <algorithm>

namespace profrun::stats {

void RecordBuilder::fill(StepRecord& record, const protocol::Step& step) {
  ByPhase<int64_t> calls{};
  for (const protocol::Timer& timer : step.timers) {
    const auto phase = protocol::from_name<Phase>(timer.name);
    if (!phase) continue;
    if (timer.kind != protocol::TimerKind::device) {
      record.phases[*phase] += static_cast<float>(timer.total.count());
      calls[*phase] += timer.calls;
    } else if (timer.calls > 0) {
      device_time_per_call_[*phase] = timer.total.count() / static_cast<double>(timer.calls);
    }
  }
  if (step.agent) fill_cpu(record, *step.agent);
  if (std::ranges::any_of(device_time_per_call_, &std::optional<double>::has_value))
    fill_lagging_device_phases(record, calls);
}

void RecordBuilder::fill_cpu(StepRecord& record, const protocol::AgentFields& agent) {
  record.probe = last_probe_;
  if (!agent.cpu) return;
  // The reading also covers evaluation, which is in no step.
  const double share =
      agent.evaluation > Seconds{} ? record.time / (record.time + agent.evaluation) : 1;
  record.running = static_cast<float>(Seconds(agent.cpu->running).count() * share);
  record.queued = static_cast<float>(Seconds(agent.cpu->queued).count() * share);
  // The probe runs between steps, so a step takes the slower of those at its two ends.
  last_probe_ = static_cast<float>(Seconds(agent.cpu->probe).count());
  record.probe = std::max(record.probe, last_probe_);
}

void RecordBuilder::fill_lagging_device_phases(StepRecord& record, ByPhase<int64_t> calls) {
  // The GPU waits once after each backward pass. The host may have waited for more.
  calls[Phase::wait] = calls[Phase::backward];
  const float host_wait = record.phases[Phase::wait];
  for (size_t i = 0; i < calls.size(); ++i) {
    if (const std::optional<double>& per_call = device_time_per_call_[i])
      record.phases[i] = static_cast<float>(*per_call * static_cast<double>(calls[i]));
  }
  record.phases[Phase::wait] = std::max(record.phases[Phase::wait], host_wait);

  constexpr int lag_in_steps = 2;
  const double pause = record.phases[Phase::gc] + record.phases[Phase::checkpoint];
  if (pause > 0.02 * record.time.count()) lagging_steps_ = 1 + lag_in_steps;
  record.device_times_lag = lagging_steps_ > 0;
  lagging_steps_ = std::max(lagging_steps_ - 1, 0);
}

void fill_longest_range(StepRecord& record, const protocol::Step& step,
                        const ByName<RangeStats>& ranges) {
  for (const protocol::Timer& timer : step.timers) {
    if (timer.total.count() <= record.range_time || protocol::from_name<Phase>(timer.name))
      continue;
    record.range_time = static_cast<float>(timer.total.count());
    record.range = static_cast<uint16_t>(ranges.index_of(timer.name));
  }
}

StepRecord with_device_times(StepRecord record, const protocol::DeviceTime& time) {
  // A host that is ahead of its GPU loses nothing while it has no CPU.
  const auto host_bound =
      static_cast<float>(record.time > time.host_bound ? time.host_bound / record.time : 1);
  for (const auto& [gauge, on_gpu] : gauges) {
    if (on_gpu == GaugeTraits::OnGpu::scaled) record.*gauge *= host_bound;
    if (on_gpu == GaugeTraits::OnGpu::dropped) record.*gauge = 0;
  }
  record.time = time.duration.value_or(Seconds{});
  record.has_evaluated = time.evaluation > Seconds{};
  record.has_untimed_waits = time.untimed_waits;
  record.phases = {};
  for (const protocol::Timer& timer : time.phases) {
    if (const auto phase = protocol::from_name<Phase>(timer.name))
      record.phases[*phase] += static_cast<float>(timer.total.count());
  }
  if (record.has_compiled) record.phases[Phase::gc] = 0;
  return record;
}

}  // namespace profrun::stats
