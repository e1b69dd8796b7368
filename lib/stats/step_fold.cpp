#include "stats/step_fold.hpp"

#include <algorithm>

namespace profrun::stats {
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

void note_longest_range(const protocol::Step& step, const StageStats& stats, StepRecord& sample) {
  for (const Timer& timer : step.timers) {
    if (timer.total.count() <= sample.range_time || protocol::from_name<Phase>(timer.name))
      continue;
    sample.range_time = static_cast<float>(timer.total.count());
    sample.range = static_cast<uint16_t>(stats.ranges.place_of(timer.name));
  }
}

}  // namespace

StepFold::StepFold(Run& run, int rank, store::Time launched, Observer& observer)
    : run_(run), number_(rank), rank_(run.ranks[rank]), observer_(observer), last_time_(launched) {}

void StepFold::on_hello(const protocol::Hello& hello) {
  // The first agent may speak up only after its program has sent steps down the pipe.
  const bool steps_came_first =
      has_steps_ && last_time_ != store::Time{} && hello.since > last_time_.count();
  const bool is_new = rank_.attempts++ > 0 || steps_came_first;
  // A rank may have died too early to be heard of.
  attempt_ = std::max(attempt_ + (is_new ? 1 : 0), static_cast<uint32_t>(hello.restarts));
  if (!is_new) return;
  for (const auto& [ticket, promise] : promises_.take_all()) give_up(promise);
  earlier_.clear();
  for (Cursor& each : cursors_) {
    each = {.last = each.last,
            .pass = each.pass,
            .lap = each.lap,
            .shift = each.shift,
            .pass_is_over = true};
  }
}

StepId StepFold::training_id(int64_t step) const {
  return {attempt_, cursors_[0].lap, Stage::fit, step};
}

int64_t StepFold::replaceable_steps(Stage stage) const {
  return cursors_[static_cast<size_t>(stage)].automatic_steps;
}

int64_t StepFold::next_training_step() const { return cursors_[0].last.value_or(-1) + 1; }

store::Time StepFold::likely_end(store::Time time, int64_t steps) const {
  // The time since the launch is the first step's alone.
  const bool can_share =
      steps > 1 && has_steps_ && last_time_ != store::Time{} && time > last_time_;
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
  const bool from_the_beginning = started_over && (number <= 1 || step.epoch > stats.epoch);
  const bool new_fit = step.agent && std::exchange(at.agent_lap, step.agent->lap) < step.agent->lap;
  if (from_the_beginning || new_fit) ++at.lap;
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

bool StepFold::admit_step(Stage stage, bool is_automatic) {
  Cursor& at = cursor(stage);
  if (at.has_own_steps) return !is_automatic;
  if (is_automatic) {
    const StageStats* stats = rank_.stage(stage);
    if (at.automatic_steps == 0 && stats != nullptr) earlier_.emplace(stage, Earlier{at, *stats});
    ++at.automatic_steps;
    return true;
  }
  if (at.automatic_steps > 0) {
    rank_.stages.erase(stage);
    promises_.forget(stage);
    at = {.pass = at.pass};
    if (auto earlier = earlier_.extract(stage)) {
      at = earlier.mapped().cursor;
      rank_.stages.emplace(stage, std::move(earlier.mapped().stats));
    }
    observer_.on_replaced(number_, stage);
  }
  at.has_own_steps = true;
  return true;
}

std::optional<FoldedStep> StepFold::add(protocol::Step& step, store::Time time,
                                        bool during_reporting) {
  const protocol::AgentFields agent = step.agent.value_or(protocol::AgentFields{});
  rank_.dropped_events += agent.dropped;
  if (!admit_step(step.stage, agent.automatic)) return std::nullopt;

  const Cursor& at = cursor(step.stage);
  StageStats& stats = rank_.stages[step.stage];
  const bool is_first = number(step, stats);
  const int64_t step_number = step.step.value_or(0);
  const bool since_launch = !step.duration && !has_steps_;
  // Recovered records have no time, and a clock may be set back.
  if (!step.duration && last_time_ != store::Time{} && time >= last_time_)
    step.duration = time - last_time_;
  last_time_ = time;
  has_steps_ = true;

  if (stats.steps++ == 0) stats.first_step = step_number;
  stats.last_step = step_number;
  stats.skipped += step.skipped ? 1 : 0;
  stats.epoch = step.epoch;
  stats.total = step.total;
  stats.automatic = agent.automatic;
  if (agent.samples) {
    stats.samples += std::min(*agent.samples, INT64_MAX - stats.samples);
    ++stats.sampled_steps;
  }
  prepend(step.metrics, ahead_.metrics);
  prepend(step.timers, ahead_.timers);
  drop_shadowed_phases(step.timers);
  StepRecord sample{.step = step_number,
                    .attempt = attempt_,
                    .lap = at.lap,
                    .time = step.duration.value_or(Seconds{}),
                    .is_first = is_first,
                    .during_reporting = during_reporting,
                    .has_evaluated = agent.evaluation > Seconds{}};
  if (step.stage == Stage::fit) anatomy_.dissect(step, sample);
  const StepId id{attempt_, at.lap, step.stage, step_number};
  const int64_t place = position(step.stage, step_number);
  const bool is_steady = !is_first && !run_.disturbances.cover(id);
  stats.steady_steps += is_steady ? 1 : 0;
  count({place, step.stage, step_number}, step.metrics);
  count(stats, step.timers, is_steady);
  note_longest_range(step, stats, sample);

  const bool on_device = agent.on_device && agent.ticket;
  if (on_device && !stats.host_times) stats.host_times.emplace(stats.times);
  if (step.duration && stats.host_times)
    stats.host_times->add(sample, run_.disturbances_of(step.stage));
  if (!on_device) {
    stats.evaluation += agent.evaluation;
    if (sample.has_evaluated) run_.disturbances.add_evaluation(sample.key(), agent.evaluation);
    if (step.duration) time_step(stats, step.stage, sample, place);
  }
  promise(agent,
          {id, at.pass, place, agent.late, on_device ? std::optional(sample) : std::nullopt});
  return FoldedStep{number_,  step_number,  step,     at.pass,
                    is_first, since_launch, false,    stats.consumed_samples(),
                    place,    id,           on_device};
}

void StepFold::time_step(StageStats& stats, Stage stage, const StepRecord& sample,
                         int64_t position) {
  stats.times.add(sample, run_.disturbances_of(stage));
  if (stage != Stage::fit || sample.is_first) return;
  stats.time_series.add(position, sample.time.count());
  if (!sample.has_untimed_waits) stats.busy_series.add(position, sample.busy());
}

void StepFold::promise(const protocol::AgentFields& agent, const Promises::Promise& promise) {
  if (!agent.ticket || (promise.metrics == 0 && !promise.host_sample)) return;
  if (const auto displaced = promises_.add(*agent.ticket, promise)) give_up(*displaced);
}

void StepFold::give_up(const Promises::Promise& promise) {
  observer_.on_late({number_, promise.id, promise.pass, promise.metrics, {}});
  if (!promise.host_sample) return;
  ++rank_.stages.at(promise.id.stage).untimed_steps;
  observer_.on_device_time(
      {number_, promise.id, promise.pass, promise.position, promise.host_sample->is_first, {}});
}

std::optional<DeviceTimedStep> StepFold::add(const protocol::DeviceTime& time) {
  const std::optional<Promises::Promise> promise = promises_.take_time(time.ticket);
  if (!promise || !promise->host_sample) return std::nullopt;
  StageStats& stats = rank_.stages.at(promise->id.stage);
  const StepRecord sample = on_device(*promise->host_sample, time);
  // A first step may have no known beginning, on any clock.
  if (!time.duration && !sample.is_first) ++stats.untimed_steps;
  if (time.duration) {
    ++stats.device_timed_steps;
    stats.steps_with_untimed_waits += time.has_untimed_waits ? 1 : 0;
    stats.evaluation += time.evaluation;
    if (sample.has_evaluated) run_.disturbances.add_evaluation(sample.key(), time.evaluation);
    for (const Timer& phase : time.phases) {
      if (admit(phase.name)) stats.device_phases[phase.name] += {phase.calls, phase.total};
    }
    time_step(stats, promise->id.stage, sample, promise->position);
  }
  return DeviceTimedStep{number_,           promise->id,     promise->pass,
                         promise->position, sample.is_first, time};
}

void StepFold::add(protocol::Part part) {
  rank_.dropped_events += part.dropped;
  if (part.stage && rank_.stages.contains(*part.stage))
    return count_without_step(*part.stage, part);
  std::ranges::move(part.metrics, std::back_inserter(ahead_.metrics));
  std::ranges::move(part.timers, std::back_inserter(ahead_.timers));
  if (ahead_.metrics.size() + ahead_.timers.size() < max_ahead) return;
  count_leftovers();
  rank_.dropped_events += static_cast<int64_t>(ahead_.metrics.size() + ahead_.timers.size());
  ahead_ = {};
}

void StepFold::add(const protocol::Late& late) {
  std::vector<protocol::Metric> metrics = late.metrics;
  if (const auto promise = late.ticket ? promises_.take_metric(*late.ticket) : std::nullopt) {
    count({promise->position, promise->id.stage, promise->id.step}, metrics);
    return observer_.on_late({number_, promise->id, promise->pass, 1, metrics});
  }
  const StageStats* stats = rank_.stage(late.stage);
  if (stats == nullptr) return;
  // A ticket that no step has promised is of a step that never ended, or was replaced.
  const int64_t step = late.ticket ? stats->last_step : late.step;
  count({position(late.stage, step), late.stage, step}, metrics);
  const Cursor& at = cursor(late.stage);
  if (!late.ticket)
    observer_.on_late({number_, {attempt_, at.lap, late.stage, step}, at.pass, 1, metrics});
}

void StepFold::finish() {
  for (const auto& [ticket, promise] : promises_.take_all()) give_up(promise);
  count_leftovers();
}

void StepFold::count_leftovers() {
  if (!rank_.stages.contains(last_stage_)) return;
  count_without_step(last_stage_, ahead_);
  ahead_ = {};
}

void StepFold::count_without_step(Stage stage, protocol::Part& part) {
  StageStats& stats = rank_.stages.at(stage);
  count({position(stage, stats.last_step), stage, stats.last_step}, part.metrics);
  count(stats, part.timers, false);
}

bool StepFold::admit(const std::string& name) {
  if (names_.size() < protocol::max_names_per_rank) names_.insert(name);
  if (names_.contains(name)) return true;
  overflowed_ = true;
  return false;
}

void StepFold::chart(const protocol::Metric& metric, int64_t position, bool automatic) {
  const auto* number = std::get_if<double>(&metric.value);
  if (number == nullptr) return;
  ByName<Series>& all = automatic ? run_.automatic_series : run_.own_series;
  Series* series = all.find(metric.name);
  if (series == nullptr && all.size() == max_charted_metrics) return;
  (series != nullptr ? *series : all[metric.name]).add(position, *number);
}

void StepFold::count(const Moment& when, std::vector<protocol::Metric>& metrics) {
  StageStats& stats = rank_.stages.at(when.stage);
  std::erase_if(metrics, [&](const protocol::Metric& metric) {
    MetricStats* known = stats.metrics.find(metric.name);
    if (known == nullptr && !admit(metric.name)) return true;
    (known != nullptr ? *known : stats.metrics[metric.name]).add(metric.value, when);
    if (when.stage == Stage::fit) chart(metric, when.position, stats.automatic);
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

}  // namespace profrun::stats
