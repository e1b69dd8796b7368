#include "run/step_fold.hpp"

#include <algorithm>

namespace profrun::run {
namespace {

using protocol::Timer;
using protocol::TimerKind;

/// What waits for a step is bounded too: beyond this, it is counted without one.
constexpr size_t max_ahead = 100'000;
constexpr size_t max_charted_metrics = 24;

template <typename Item>
void prepend(std::vector<Item>& to, std::vector<Item>& from) {
  to.insert(to.begin(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
  from.clear();
}

/// The program's own "forward" times the same code as the automatic one.
void drop_shadowed_phases(std::vector<Timer>& timers) {
  std::array<bool, protocol::names_of<protocol::Phase>.size()> shadowed{};
  const auto slot = [&](const Timer& timer) -> bool* {
    const auto phase = protocol::from_name<protocol::Phase>(timer.name);
    return phase ? &shadowed[static_cast<size_t>(*phase)] : nullptr;
  };
  for (const Timer& timer : timers) {
    if (bool* own = timer.kind < TimerKind::phase ? slot(timer) : nullptr) *own = true;
  }
  if (std::ranges::count(shadowed, true) == 0) return;
  std::erase_if(timers, [&](const Timer& timer) {
    return timer.kind == TimerKind::phase && slot(timer) != nullptr && *slot(timer);
  });
}

}  // namespace

StepFold::StepFold(Run& run, int rank, Time launched)
    : run_(run), number_(rank), rank_(run.ranks[rank]), last_time_(launched) {}

void StepFold::begin_attempt() {
  // The first agent may speak up only after the program has sent steps of its own.
  if (rank_.attempts++ == 0) return;
  for (Cursor& each : cursors_) {
    each.attempt_has_steps = false;
    each.pass_is_over = true;
  }
}

int64_t StepFold::next_training_step() const { return cursors_[0].last.value_or(-1) + 1; }

Time StepFold::likely_end(Time time, int64_t steps) const {
  // The time since the launch is the first step's alone.
  const bool can_share = steps > 1 && has_steps_ && last_time_ != Time{} && time > last_time_;
  return can_share ? last_time_ + (time - last_time_) / steps : time;
}

int64_t StepFold::position(Stage stage, int64_t step) {
  const Cursor& training = cursor(Stage::fit);
  return training.shift + (stage == Stage::fit ? step : training.last.value_or(-1));
}

bool StepFold::number(protocol::Step& step, const StageStats& stats) {
  Cursor& at = cursor(step.stage);
  const bool training = step.stage == Stage::fit;
  const bool new_pass = !training && (at.pass_is_over || last_stage_ != step.stage);
  const int64_t number = step.step.value_or(new_pass ? 0 : at.last.value_or(-1) + 1);
  const bool started_over = at.last && number <= *at.last;
  if (at.last && (started_over || at.pass_is_over)) ++at.pass;
  if (started_over) at.shift = std::min(at.shift + *at.last + 1 - number, protocol::step_limit);
  // After a resume only some ranks go back, and their steps must still pair with the others'.
  if (started_over && (number <= 1 || step.epoch > stats.epoch)) ++at.lap;
  // Steps that count within each epoch start over without anything having restarted.
  const bool restarted = training && started_over && step.epoch <= stats.epoch;

  step.step = at.last = number;
  // A total holds until another is sent, or its pass ends.
  if (!step.total && !at.pass_is_over && !new_pass && stats.total > number)
    step.total = stats.total;
  if (!step.epoch) step.epoch = stats.epoch;
  at.pass_is_over = step.total == number + 1;
  last_stage_ = step.stage;
  return !std::exchange(at.attempt_has_steps, true) || restarted;
}

std::optional<FoldedStep> StepFold::add(protocol::Step& step, Time time, bool beside_us,
                                        Observer& observer) {
  const protocol::AgentFields agent = step.agent.value_or(protocol::AgentFields{});
  rank_.dropped_events += agent.dropped;
  Cursor& at = cursor(step.stage);
  if (agent.automatic && at.has_own_steps) return std::nullopt;
  if (!agent.automatic && !at.has_own_steps) {
    if (rank_.stages.erase(step.stage) > 0) observer.on_replaced(number_, step.stage);
    at = {.pass = at.pass, .has_own_steps = true};
  }

  StageStats& stats = rank_.stages[step.stage];
  const bool is_first = number(step, stats);
  const int64_t step_number = step.step.value_or(0);
  const bool since_launch = !step.duration && !has_steps_;
  // Recovered records have no time, and a clock may be set back.
  if (!step.duration && last_time_ != Time{} && time >= last_time_)
    step.duration = time - last_time_;
  last_time_ = time;
  has_steps_ = true;

  if (stats.steps++ == 0) stats.first_step = step_number;
  stats.last_step = step_number;
  stats.skipped += step.skipped ? 1 : 0;
  stats.epoch = step.epoch;
  stats.total = step.total;
  stats.automatic = agent.automatic;
  stats.evaluation += agent.evaluation;
  if (agent.samples) {
    stats.samples += std::min(*agent.samples, INT64_MAX - stats.samples);
    ++stats.sampled_steps;
  }
  prepend(step.metrics, ahead_.metrics);
  prepend(step.timers, ahead_.timers);
  drop_shadowed_phases(step.timers);
  StepSample sample{.step = step_number,
                    .time = step.duration.value_or(Seconds{}),
                    .lap = at.lap,
                    .is_first = is_first,
                    .beside_us = beside_us,
                    .has_evaluated = agent.evaluation > Seconds{}};
  if (sample.has_evaluated) run_.disturbances.add_evaluation(sample.key(), agent.evaluation);
  if (step.stage == Stage::fit) anatomy_.dissect(step, sample);
  const bool is_steady = !is_first && !run_.disturbances_of(step.stage).cover(step_number);
  stats.steady_steps += is_steady ? 1 : 0;
  count(step.stage, step_number, step.metrics);
  count(stats, step.timers, is_steady);
  if (step.duration) time_step(stats, step, sample);
  return FoldedStep{number_,
                    step_number,
                    step,
                    at.pass,
                    is_first,
                    since_launch,
                    false,
                    stats.consumed_samples(),
                    position(step.stage, step_number)};
}

void StepFold::time_step(StageStats& stats, const protocol::Step& step, StepSample sample) {
  for (const Timer& timer : step.timers) {
    if (timer.total.count() <= sample.range_time || protocol::from_name<Phase>(timer.name))
      continue;
    sample.range_time = static_cast<float>(timer.total.count());
    sample.range = static_cast<uint16_t>(stats.ranges.place_of(timer.name));
  }
  stats.times.add(sample, run_.disturbances_of(step.stage));
  if (step.stage != Stage::fit || sample.is_first) return;
  stats.time_series.add(position(Stage::fit, sample.step), sample.time.count());
  stats.busy_series.add(position(Stage::fit, sample.step), sample.busy());
}

void StepFold::add(protocol::Part part) {
  rank_.dropped_events += part.dropped;
  if (part.stage && rank_.stages.contains(*part.stage))
    return count_without_step(*part.stage, part);
  std::ranges::move(part.metrics, std::back_inserter(ahead_.metrics));
  std::ranges::move(part.timers, std::back_inserter(ahead_.timers));
  if (ahead_.metrics.size() + ahead_.timers.size() < max_ahead) return;
  finish();
  rank_.dropped_events += static_cast<int64_t>(ahead_.metrics.size() + ahead_.timers.size());
  ahead_ = {};
}

void StepFold::add(const protocol::Late& late) {
  if (!rank_.stages.contains(late.stage)) return;
  std::vector<protocol::Metric> metrics = late.metrics;
  count(late.stage, late.step, metrics);
}

void StepFold::finish() {
  if (!rank_.stages.contains(last_stage_)) return;
  count_without_step(last_stage_, ahead_);
  ahead_ = {};
}

void StepFold::count_without_step(Stage stage, protocol::Part& part) {
  StageStats& stats = rank_.stages.at(stage);
  count(stage, stats.last_step, part.metrics);
  count(stats, part.timers, false);
}

bool StepFold::admit(const std::string& name) {
  if (names_.size() < protocol::max_names_per_rank) names_.insert(name);
  if (names_.contains(name)) return true;
  overflowed_ = true;
  return false;
}

void StepFold::chart(const protocol::Metric& metric, int64_t step, bool automatic) {
  const auto* number = std::get_if<double>(&metric.value);
  if (number == nullptr) return;
  ByName<Series>& all = automatic ? run_.automatic_series : run_.own_series;
  Series* series = all.find(metric.name);
  if (series == nullptr && all.size() == max_charted_metrics) return;
  (series != nullptr ? *series : all[metric.name]).add(position(Stage::fit, step), *number);
}

void StepFold::count(Stage stage, int64_t step, std::vector<protocol::Metric>& metrics) {
  StageStats& stats = rank_.stages.at(stage);
  std::erase_if(metrics, [&](const protocol::Metric& metric) {
    MetricStats* known = stats.metrics.find(metric.name);
    if (known == nullptr && !admit(metric.name)) return true;
    (known != nullptr ? *known : stats.metrics[metric.name])
        .add(metric.value, {position(stage, step), stage, step});
    if (stage == Stage::fit) chart(metric, step, stats.automatic);
    return false;
  });
}

void StepFold::count(StageStats& stats, std::vector<Timer>& timers, bool is_steady) {
  std::erase_if(timers, [&](const Timer& timer) {
    if (timer.kind == TimerKind::device) {
      if (admit(timer.name)) stats.device_phases[timer.name] += {timer.calls, timer.total};
      return true;
    }
    RangeStats* known = stats.ranges.find(timer.name);
    if (known == nullptr && !admit(timer.name)) return true;
    RangeStats& range = known != nullptr ? *known : stats.ranges[timer.name];
    range.calls += timer.calls;
    range.total += timer.total;
    if (is_steady) range.steady += timer.total;
    range.is_phase = range.is_phase && timer.kind == TimerKind::phase;
    return false;
  });
}

}  // namespace profrun::run
