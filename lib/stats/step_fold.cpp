#include "stats/step_fold.hpp"

#include <algorithm>
#include <cmath>

#include "stats/lap_fold.hpp"

namespace profrun::stats {
namespace {

using protocol::Timer;
using protocol::TimerKind;

/// Once this many values wait for the next step, they are counted without it.
constexpr size_t max_ahead = 100'000;

template <typename Item>
void prepend(std::vector<Item>& to, std::vector<Item>& from) {
  to.insert(to.begin(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
  from.clear();
}

void count_batch(StageStats& stats, const protocol::AgentFields& agent) {
  if (agent.tokens) stats.tokens.add_seen(*agent.tokens);
  if (!agent.samples) return;
  stats.samples += std::min(*agent.samples, INT64_MAX - stats.samples);
  ++stats.sampled_steps;
  stats.largest_batch = std::max(stats.largest_batch, *agent.samples);
}

float batch_size_of(const protocol::AgentFields& agent) {
  return static_cast<float>(
      agent.tokens.value_or(agent.input > 0 ? agent.input : agent.samples.value_or(0)));
}

std::optional<double> flops_of(const protocol::AgentFields& agent, const Facts& facts) {
  if (!agent.tokens || !facts.flops_per_token) return std::nullopt;
  return static_cast<double>(*agent.tokens) * *facts.flops_per_token;
}

/// A range that the program calls "forward" times the same code as the automatic phase does.
void drop_shadowed_phases(std::vector<Timer>& timers) {
  ByPhase<bool> shadowed{};
  const auto slot = [&](const Timer& timer) -> bool* {
    const auto phase = protocol::from_name<protocol::Phase>(timer.name);
    return phase ? &shadowed[*phase] : nullptr;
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

StepFold::StepFold(Run& run, int rank, store::Time launched, Observer& observer)
    : run_(run),
      rank_number_(rank),
      rank_(run.ranks[rank]),
      observer_(observer),
      last_time_(launched) {}

bool StepFold::on_hello(const protocol::Hello& hello) {
  // The first agent may announce itself only after its program has sent steps down the pipe.
  const bool steps_came_first =
      has_steps_ && last_time_ != store::Time{} && hello.since > last_time_;
  const bool is_new = rank_.attempts++ > 0 || steps_came_first;
  // A rank may have died before it sent any event.
  attempt_ = std::max(attempt_ + (is_new ? 1 : 0), static_cast<uint32_t>(hello.restarts));
  if (!is_new) return false;
  for (const auto& [ticket, pending] : pending_.take_all()) give_up(pending);
  saved_.clear();
  for (Cursor& each : cursors_) {
    each.agent_lap = 0;
    each.pass_is_over = true;
    each.attempt_has_steps = false;
  }
  return true;
}

StepId StepFold::training_id(int64_t step) const {
  return {attempt_, cursors_[0].lap, Stage::fit, step};
}

int64_t StepFold::next_training_step() const {
  const std::optional<int64_t>& last = cursors_[0].last;
  return last ? *last + 1 : run_.header.settings.first_step.value_or(0);
}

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

bool StepFold::assign_number(protocol::Step& step, StageStats& stats) {
  Cursor& at = cursor(step.stage);
  const bool training = step.stage == Stage::fit;
  const bool new_pass = !training && (at.pass_is_over || last_stage_ != step.stage);
  const int64_t number = step.step.value_or(training   ? next_training_step()
                                            : new_pass ? 0
                                                       : at.last.value_or(-1) + 1);
  const bool started_over = at.last && number <= *at.last;
  if (at.last && (started_over || at.pass_is_over)) ++at.pass;
  if (started_over) at.shift = std::min(at.shift + *at.last + 1 - number, protocol::step_limit);
  // After a resume only some ranks go back, and their steps must still pair with the others'.
  const bool from_the_beginning = started_over && (number <= 1 || step.epoch > stats.epoch);
  const bool new_fit = step.agent && std::exchange(at.agent_lap, step.agent->lap) < step.agent->lap;
  if (from_the_beginning || new_fit) ++at.lap;
  // Steps that count within each epoch start over without anything having restarted.
  const bool restarted = training && started_over && step.epoch <= stats.epoch;
  const bool is_new_trial =
      training && stats.steps > 0 && (new_fit || (restarted && from_the_beginning));
  if (is_new_trial) {
    ++at.trial;
    begin_lap(run_, stats, false, at.lap);
  }
  if (Lap* lap = lap_of(stats, at.lap)) ++lap->steps;

  step.step = at.last = number;
  // A total holds until another is sent, or its pass ends.
  if (!step.total && !at.pass_is_over && !new_pass && stats.total > number)
    step.total = stats.total;
  if (!step.epoch) step.epoch = stats.epoch;
  at.pass_is_over = step.total == number + 1;
  last_stage_ = step.stage;
  return !std::exchange(at.attempt_has_steps, true) || restarted || is_new_trial;
}

void StepFold::save(Stage stage) {
  if (const StageStats* stats = rank_.stage(stage))
    saved_.emplace(stage, SavedStage{cursor(stage), *stats});
}

void StepFold::roll_back(Stage stage) {
  rank_.stages.erase(stage);
  pending_.forget(stage);
  cursor(stage) = {.pass = cursor(stage).pass};
  if (auto saved = saved_.extract(stage)) {
    cursor(stage) = saved.mapped().cursor;
    rank_.stages.emplace(stage, std::move(saved.mapped().stats));
  }
}

FoldedStep StepFold::add(protocol::Step& step, store::Time time, bool during_reporting) {
  const protocol::AgentFields agent = step.agent.value_or(protocol::AgentFields{});
  const Cursor& at = cursor(step.stage);
  StageStats& stats = rank_.stages[step.stage];
  const bool is_first = assign_number(step, stats);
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
  const bool begins_epoch = std::exchange(stats.epoch, step.epoch) != step.epoch;
  stats.total = step.total;
  stats.automatic = agent.automatic;
  count_batch(stats, agent);
  stats.device_is_cpu = rank_.facts.device_is_cpu == 1;
  prepend(step.metrics, ahead_.metrics);
  prepend(step.timers, ahead_.timers);
  drop_shadowed_phases(step.timers);
  StepRecord record{.step = step_number,
                    .attempt = attempt_,
                    .lap = at.lap,
                    .time = step.duration.value_or(Seconds{}),
                    .batch_size = batch_size_of(agent),
                    .trained_set = static_cast<uint8_t>(
                        static_cast<int64_t>(rank_.facts.trained_set.value_or(0))),
                    .trial = at.trial,
                    .is_first = is_first,
                    .during_reporting = during_reporting,
                    .has_evaluated = agent.evaluation > Seconds{},
                    .begins_epoch = begins_epoch,
                    .has_compiled = rank_.clock.has_compiled()};
  if (step.stage == Stage::fit) builder_.fill(record, step);
  // The compiler's garbage and its processes are a cost of compiling, and no cause of their own.
  if (record.has_compiled) record.phases[Phase::gc] = record.queued = 0;
  const StepId id{attempt_, at.lap, step.stage, step_number};
  const int64_t place = position(step.stage, step_number);
  const bool is_steady = !is_first && !run_.disturbances.cover(id);
  stats.steady_steps += is_steady ? 1 : 0;
  count({place, step.stage, step_number}, at.lap, step.metrics);
  if (is_steady) count_pace(stats, step.metrics);
  count(stats, step.timers, is_steady);
  fill_longest_range(record, step, stats.ranges);

  const bool on_device = agent.on_device && agent.ticket;
  if (on_device && !stats.host_times) stats.host_times.emplace(stats.times);
  if (step.duration && stats.host_times)
    stats.host_times->add(record, run_.disturbances_of(step.stage));
  if (!on_device) {
    count_evaluation(stats, record, agent.evaluation);
    if (step.duration) count_time(stats, step.stage, record, place);
  }
  if (agent.ticket && (agent.late > 0 || on_device)) {
    const PendingStep pending{
        id,       at.pass, place, agent.late, on_device ? std::optional(record) : std::nullopt,
        is_steady};
    if (const auto displaced = pending_.add(*agent.ticket, pending)) give_up(*displaced);
  }
  return FoldedStep{rank_number_, step_number,  step,      at.pass,
                    is_first,     since_launch, false,     stats.consumed_samples(),
                    place,        id,           on_device, flops_of(agent, rank_.facts),
                    &rank_.facts};
}

void StepFold::count_time(StageStats& stats, Stage stage, const StepRecord& record,
                          int64_t position) {
  stats.times.add(record, run_.disturbances_of(stage));
  if (stage != Stage::fit || record.is_first) return;
  if (Lap* lap = lap_of(stats, record.lap); lap != nullptr && !run_.disturbances.cover(record.id()))
    lap->times.add(record.time);
  stats.time_series.add(position, record.time.count());
  if (!record.has_untimed_waits) stats.busy_series.add(position, record.busy());
}

void StepFold::count_pace(StageStats& stats, const std::vector<protocol::Metric>& metrics) const {
  if (rank_.facts.pace_metric.empty()) return;
  const auto metric = std::ranges::find(metrics, rank_.facts.pace_metric, &protocol::Metric::name);
  const auto* seconds = metric != metrics.end() ? std::get_if<double>(&metric->value) : nullptr;
  if (seconds != nullptr && std::isfinite(*seconds) && *seconds > 0)
    stats.framework_pace.add(Seconds(*seconds));
}

void StepFold::count_evaluation(StageStats& stats, const StepRecord& record, Seconds evaluation) {
  stats.evaluation += evaluation;
  if (!record.has_evaluated) return;
  run_.disturbances.add_evaluation(record.key(), evaluation);
  observer_.on_evaluation({record.key(), evaluation});
}

void StepFold::count_device_phase(StageStats& stats, const Timer& phase) {
  if (admit_name(phase.name)) stats.device_phases[phase.name] += {phase.calls, phase.total};
}

void StepFold::give_up(const PendingStep& pending) {
  observer_.on_late({rank_number_, pending.id, pending.pass, pending.metrics, {}});
  if (!pending.host_record) return;
  ++rank_.stages.at(pending.id.stage).untimed_steps;
  observer_.on_device_time({rank_number_,
                            pending.id,
                            pending.pass,
                            pending.position,
                            pending.host_record->is_first,
                            {}});
}

std::optional<DeviceTimedStep> StepFold::add(const protocol::DeviceTime& time) {
  const std::optional<PendingStep> pending = pending_.take_time(time.ticket);
  if (!pending || !pending->host_record) return std::nullopt;
  StageStats& stats = rank_.stages.at(pending->id.stage);
  const StepRecord record = with_device_times(*pending->host_record, time);
  // A first step may have no known beginning, on any clock.
  if (!time.duration && !record.is_first) ++stats.untimed_steps;
  if (time.duration) {
    ++stats.device_timed_steps;
    stats.steps_with_untimed_waits += time.untimed_waits ? 1 : 0;
    count_evaluation(stats, record, time.evaluation);
    for (const Timer& phase : time.phases) count_device_phase(stats, phase);
    if (!record.is_first && !run_.disturbances.cover(pending->id))
      stats.host_bound.add(time.host_bound);
    count_time(stats, pending->id.stage, record, pending->position);
  }
  return DeviceTimedStep{rank_number_,      pending->id,     pending->pass,
                         pending->position, record.is_first, time};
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
  if (const auto pending = late.ticket ? pending_.take_metric(*late.ticket) : std::nullopt) {
    count({pending->position, pending->id.stage, pending->id.step}, pending->id.lap, metrics);
    if (pending->is_steady) count_pace(rank_.stages.at(pending->id.stage), metrics);
    return observer_.on_late({rank_number_, pending->id, pending->pass, 1, metrics});
  }
  const StageStats* stats = rank_.stage(late.stage);
  if (stats == nullptr) return;
  // An unknown ticket belongs to a step that never ended, or was replaced.
  const int64_t step = late.ticket ? stats->last_step : late.step;
  const Cursor& at = cursor(late.stage);
  count({position(late.stage, step), late.stage, step}, at.lap, metrics);
  if (!late.ticket)
    observer_.on_late({rank_number_, {attempt_, at.lap, late.stage, step}, at.pass, 1, metrics});
}

void StepFold::add(const protocol::SideStep& step) {
  StageStats& stats = rank_.stages[Stage::fit];
  const auto known = std::ranges::find_if(
      stats.laps, [&](const Lap& each) { return each.is_side_trial && each.key == step.trial; });
  Lap* lap = known != stats.laps.end() ? &*known : begin_lap(run_, stats, true, step.trial);
  if (lap == nullptr) return;
  if (step.duration) lap->times.add(*step.duration);
  for (const protocol::Metric& metric : step.metrics) add_metric(*lap, metric, lap->steps);
  ++lap->steps;
}

void StepFold::finish() {
  for (const auto& [ticket, pending] : pending_.take_all()) give_up(pending);
  count_leftovers();
}

void StepFold::count_leftovers() {
  if (!rank_.stages.contains(last_stage_)) return;
  count_without_step(last_stage_, ahead_);
  ahead_ = {};
}

void StepFold::count_without_step(Stage stage, protocol::Part& part) {
  StageStats& stats = rank_.stages.at(stage);
  count({position(stage, stats.last_step), stage, stats.last_step}, cursor(stage).lap,
        part.metrics);
  count(stats, part.timers, false);
}

bool StepFold::admit_name(const std::string& name) {
  if (names_.size() < protocol::max_names_per_rank) names_.insert(name);
  if (names_.contains(name)) return true;
  overflowed_ = true;
  return false;
}

void StepFold::chart(const protocol::Metric& metric, int64_t position, ByName<Series>& all) {
  const auto* number = std::get_if<double>(&metric.value);
  if (number == nullptr) return;
  Series* series = all.find(metric.name);
  if (series == nullptr && all.size() == Run::max_charted_metrics) return;
  (series != nullptr ? *series : all[metric.name]).add(position, *number);
}

void StepFold::count(const Moment& when, uint32_t lap, std::vector<protocol::Metric>& metrics) {
  StageStats& stats = rank_.stages.at(when.stage);
  Lap* its_lap = lap_of(stats, lap);
  std::erase_if(metrics, [&](const protocol::Metric& metric) {
    MetricStats* known = stats.metrics.find(metric.name);
    if (known == nullptr && !admit_name(metric.name)) return true;
    (known != nullptr ? *known : stats.metrics[metric.name]).add(metric.value, when);
    if (its_lap != nullptr) add_metric(*its_lap, metric, when.step);
    if (when.stage == Stage::fit) {
      chart(metric, when.position, stats.automatic ? run_.automatic_series : run_.own_series);
      stats.tokens.add_metric(metric, when.step);
    }
    if (when.stage == Stage::validate)
      chart(metric, std::max<int64_t>(when.position, 0), run_.validation_series);
    return false;
  });
}

void StepFold::count(StageStats& stats, std::vector<Timer>& timers, bool is_steady) {
  std::erase_if(timers, [&](const Timer& timer) {
    if (timer.kind == TimerKind::device) {
      count_device_phase(stats, timer);
      return true;
    }
    RangeStats* known = stats.ranges.find(timer.name);
    if (known == nullptr && !admit_name(timer.name)) return true;
    RangeStats& range = known != nullptr ? *known : stats.ranges[timer.name];
    range.calls += timer.calls;
    range.total += timer.total;
    if (is_steady) range.steady += timer.total;
    range.is_phase = range.is_phase && timer.kind == TimerKind::phase;
    return false;
  });
}

}  // namespace profrun::stats
