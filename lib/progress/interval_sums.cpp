#include "progress/interval_sums.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "progress/line_format.hpp"

namespace profrun::progress {

using protocol::TimerKind;

namespace {

bool is_listed(const std::string& name, const std::string& list) {
  return !list.empty() && ("," + list + ",").find("," + name + ",") != std::string::npos;
}

/// A step's time as its framework counts it.
Seconds pace_of(Seconds duration, const std::vector<protocol::Timer>& timers,
                const IntervalSums::Context& context) {
  if (!context.omits_saving) return duration;
  const auto saving =
      std::ranges::find(timers, name_of(protocol::Phase::checkpoint), &protocol::Timer::name);
  return saving != timers.end() ? std::max(duration - saving->total, Seconds{}) : duration;
}

}  // namespace

void IntervalSums::add(const stats::FoldedStep& step, Context& context) {
  const protocol::Step& event = step.event;
  RankSums& sums = ranks_[step.rank];
  ++sums.steps;
  sums.last.last_step = step.number;
  sums.last.epoch = event.epoch;
  sums.last.total = event.total;
  if (event.stage != protocol::Stage::fit) return;

  if (step.facts != nullptr && !step.facts->latest_metrics.empty()) {
    context.latest_metrics = step.facts->latest_metrics;
    context.omits_saving = step.facts->pace_omits_saving == 1;
  }
  if (step.facts != nullptr && !step.facts->pace_metric.empty())
    context.pace_metric = step.facts->pace_metric;
  sums.last.skipped += event.skipped ? 1 : 0;
  sums.last.consumed_samples = step.consumed_samples;
  sums.flops += step.flops.value_or(0);
  sums.steps_with_flops += step.flops ? 1 : 0;
  if (event.agent) {
    sums.last.batch_size = event.agent->samples;
    sums.awaited += event.agent->late;
  }
  if (step.awaits_device_time) {
    ++sums.awaited;
  } else if (event.duration) {
    (step.since_launch ? sums.time_since_launch : sums.time)
        .add(pace_of(*event.duration, event.timers, context));
  }
  const bool shows_phases = context.options.phases && !step.awaits_device_time;
  add_metrics(sums, step.number, event.metrics, context);
  for (const protocol::Timer& timer : event.timers) {
    if (timer.kind == TimerKind::own || (timer.kind == TimerKind::phase && shows_phases)) {
      sums.timers[context.timers.intern(timer.name)] += timer.total;
    }
  }
}

void IntervalSums::add(const stats::LateMetrics& late, Context& context) {
  const auto sums = ranks_.find(late.rank);
  if (sums == ranks_.end()) return;
  sums->second.awaited -= late.settled;
  add_metrics(sums->second, late.id.step, late.metrics, context);
}

void IntervalSums::add(const stats::DeviceTimedStep& step, Context& context) {
  const auto found = ranks_.find(step.rank);
  if (found == ranks_.end()) return;
  RankSums& sums = found->second;
  --sums.awaited;
  if (!step.time.duration) return;
  sums.time.add(pace_of(*step.time.duration, step.time.phases, context));
  ++sums.device_timed_steps;
  if (!context.options.phases) return;
  for (const protocol::Timer& phase : step.time.phases)
    sums.device_phases[context.timers.intern(phase.name)] += phase.total;
}

void IntervalSums::add_metrics(RankSums& sums, int64_t step,
                               const std::vector<protocol::Metric>& metrics, Context& context) {
  for (const protocol::Metric& metric : metrics) {
    MetricSum& sum = sums.metrics[context.metrics.intern(metric.name)];
    if (step >= sum.latest_step) {
      sum.latest = metric.value;
      sum.latest_step = step;
    }
    const auto* number = std::get_if<double>(&metric.value);
    if (number == nullptr) continue;
    sum.total += *number;
    ++sum.count;
    if (!std::isfinite(*number) && prints_as_loss(metric.name) &&
        std::exchange(sums.last_non_finite_step, step) != step) {
      ++sums.last.non_finite;
    }
  }
}

bool IntervalSums::awaits_device() const {
  return std::ranges::any_of(ranks_, [](const auto& rank) { return rank.second.awaited > 0; });
}

std::vector<protocol::Metric> IntervalSums::metric_values(const Context& context) const {
  std::map<size_t, MetricSum> all;
  for (const auto& [rank, sums] : ranks_) {
    for (const auto& [index, own] : sums.metrics) {
      MetricSum& sum = all[index];
      sum.total += own.total;
      sum.count += own.count;
      if (own.latest_step < sum.latest_step) continue;
      sum.latest = own.latest;
      sum.latest_step = own.latest_step;
    }
  }
  std::vector<protocol::Metric> values;
  for (const auto& [index, sum] : all) {
    const std::string& name = context.metrics.name_at(index);
    if (context.options.exclude.contains(name)) continue;
    const bool latest = context.options.skip_accumulate.contains(name) ||
                        is_listed(name, context.latest_metrics) ||
                        std::holds_alternative<std::string>(sum.latest);
    values.push_back({name, latest ? sum.latest : static_cast<double>(sum.total / sum.count)});
  }
  return values;
}

IntervalSummary IntervalSums::summary(protocol::Stage stage, const Context& context) const {
  IntervalSummary result{.stage = stage, .metrics = metric_values(context)};
  stats::Tally time;
  stats::Tally time_since_launch;
  double flops = 0;
  int64_t steps_with_flops = 0;
  std::map<size_t, std::map<int, Seconds>> timers;
  for (const auto& [rank, sums] : ranks_) {
    const IntervalSummary& own = sums.last;
    result.last_step = std::max(result.last_step, own.last_step);
    result.epoch = std::max(result.epoch, own.epoch);
    result.total = std::max(result.total, own.total);
    result.batch_size = std::max(result.batch_size, own.batch_size);
    result.consumed_samples = std::max(result.consumed_samples, own.consumed_samples);
    result.skipped = std::max(result.skipped, own.skipped);
    result.non_finite = std::max(result.non_finite, own.non_finite);
    flops += sums.flops;
    steps_with_flops += sums.steps_with_flops;
    time += sums.time;
    time_since_launch += sums.time_since_launch;
    for (const auto& [index, total] : sums.timers) {
      timers[index][rank] = total / static_cast<double>(sums.steps);
    }
    for (const auto& [index, total] : sums.device_phases) {
      // If the program has a range named like a phase, that range is shown.
      timers[index].try_emplace(rank, total / static_cast<double>(sums.device_timed_steps));
    }
  }
  // A time that includes the program's start-up is shown only if there is no other.
  if (time.count == 0) time = time_since_launch;
  for (const auto& [name, value] : result.metrics) {
    const auto* seconds = std::get_if<double>(&value);
    if (seconds != nullptr && !name.empty() && name == context.pace_metric)
      time = {1, Seconds(*seconds)};
  }
  if (time.count > 0) result.step_time = time.mean();
  if (steps_with_flops > 0 && time.total > Seconds{})
    result.tflops = flops / static_cast<double>(steps_with_flops) / time.mean().count() / 1e12;
  for (auto& [index, by_rank] : timers) {
    result.timers.push_back({context.timers.name_at(index), std::move(by_rank)});
  }
  return result;
}

}  // namespace profrun::progress
