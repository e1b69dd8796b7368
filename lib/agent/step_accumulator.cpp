#include "agent/step_accumulator.hpp"

#include <algorithm>
#include <utility>

#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

using protocol::Stage;
using Kind = steps::Action::Kind;

constexpr auto stage_count = static_cast<int64_t>(protocol::names_of<Stage>.size());

/// A step number, an epoch or a count from an Action.
std::optional<int64_t> if_known(int64_t number) {
  return number >= 0 && number < protocol::step_limit ? std::optional(number) : std::nullopt;
}

}  // namespace

RangeTable::Range* StepAccumulator::range(std::string_view name, protocol::TimerKind kind) {
  const std::lock_guard lock(mutex_);
  return ranges_.range(name, kind);
}

const RangeTable::Range* StepAccumulator::known_range(std::string_view name) {
  const std::lock_guard lock(mutex_);
  return ranges_.known(name);
}

void StepAccumulator::add_range(RangeTable::Range& range, Interval interval) {
  if (timeline_.is_open()) timeline_.add(trace::Kind::range, range.name, interval);
  const std::lock_guard lock(mutex_);
  ranges_.add(range, interval.end - interval.start);
}

void StepAccumulator::log(protocol::Metric metric, bool automatic) {
  const std::lock_guard lock(mutex_);
  add_metric(std::move(metric), automatic);
}

void StepAccumulator::add_metric(protocol::Metric metric, bool automatic) {
  ranges_.log(std::move(metric), automatic);
  if (ranges_.is_full()) outbox_.send(ranges_.take());
}

StepAccumulator::Ticket StepAccumulator::ticket() {
  if (!current_.ticket)
    current_.ticket = tickets_++ * stage_count + static_cast<int64_t>(current_.position.stage);
  return *current_.ticket;
}

StepAccumulator::Ticket StepAccumulator::defer(const std::string& name, bool automatic) {
  const std::lock_guard lock(mutex_);
  if (!automatic) ranges_.add_own_name(name);
  ++current_.deferred;
  return ticket();
}

void StepAccumulator::deliver(Ticket issued, std::optional<protocol::Metric> metric,
                              bool automatic) {
  const std::lock_guard lock(mutex_);
  if (issued < 0) return;
  if (issued == current_.ticket) {
    --current_.deferred;
    if (metric) add_metric(std::move(*metric), automatic);
    return;
  }
  std::vector<protocol::Metric> metrics;
  if (metric && !(automatic && ranges_.is_own(metric->name))) metrics = {std::move(*metric)};
  if (training_ && issued == training_->state.ticket) {
    --training_->state.deferred;
    std::ranges::move(metrics, std::back_inserter(training_->values.metrics));
    return;
  }
  outbox_.send(
      protocol::Late{static_cast<Stage>(issued % stage_count), std::move(metrics), issued});
}

DeviceClock& StepAccumulator::device_clock() {
  if (device_) return *device_;
  return device_.emplace(current_.clock,
                         training_ ? std::optional(training_->state.clock) : std::nullopt);
}

int64_t StepAccumulator::stamp(bool is_recorded) {
  const std::lock_guard lock(mutex_);
  return device_clock().stamp(sys::monotonic_now(), is_recorded);
}

void StepAccumulator::stamp_dispatches() {
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  dispatches_.stamp(device_clock().stamp(now, true), now);
  resolve_dispatch_stamps();
}

void StepAccumulator::dispatch() {
  const std::lock_guard lock(mutex_);
  dispatches_.dispatch();
}

void StepAccumulator::finish_dispatch(bool is_end_known) {
  const std::lock_guard lock(mutex_);
  dispatches_.finish(is_end_known ? std::optional(sys::monotonic_now()) : std::nullopt);
  resolve_dispatch_stamps();
}

void StepAccumulator::resolve_dispatch_stamps() {
  for (const auto& [number, since_previous] : dispatches_.take_reached())
    device_clock().resolve(number, since_previous, sys::monotonic_now());
  flush_device_times();
}

void StepAccumulator::resolve_stamp(int64_t stamp, std::optional<Nanos> since_previous) {
  const std::lock_guard lock(mutex_);
  if (device_) device_->resolve(stamp, since_previous, sys::monotonic_now());
  flush_device_times();
}

void StepAccumulator::note_device_lag() {
  const std::lock_guard lock(mutex_);
  if (device_) device_->note_lag(sys::monotonic_now());
}

void StepAccumulator::use_sparse_stamps() {
  const std::lock_guard lock(mutex_);
  device_clock().use_sparse_stamps();
}

bool StepAccumulator::has_sparse_stamps() {
  const std::lock_guard lock(mutex_);
  return device_ && device_->is_sparse();
}

bool StepAccumulator::needs_stamp(std::span<const steps::Action> actions) {
  const std::lock_guard lock(mutex_);
  const DeviceClock& clock = device_clock();
  return std::ranges::any_of(actions,
                             [&](const auto& action) { return clock.needs_stamp(action); });
}

void StepAccumulator::glance(bool is_idle) {
  const std::lock_guard lock(mutex_);
  device_clock().glance(sys::monotonic_now(), is_idle);
}

void StepAccumulator::abandon_stamps() {
  const std::lock_guard lock(mutex_);
  if (device_) device_->abandon();
  flush_device_times();
}

bool StepAccumulator::device_awaits_peers() {
  const std::lock_guard lock(mutex_);
  return device_ && device_->is_in(Slot::wait);
}

bool StepAccumulator::may_time_wait() {
  const std::lock_guard lock(mutex_);
  return wait_budget_.may_time();
}

void StepAccumulator::send_device_times() {
  const std::lock_guard lock(mutex_);
  step_is_unsent_ = false;
  flush_device_times();
}

void StepAccumulator::flush_device_times() {
  if (!device_ || step_is_unsent_) return;
  for (protocol::DeviceTime& time : device_->take_times()) {
    if (time.duration && static_cast<Stage>(time.ticket % stage_count) == Stage::fit)
      wait_budget_.set_step_time(std::chrono::round<Nanos>(*time.duration));
    outbox_.send(std::move(time));
  }
}

void StepAccumulator::apply(const steps::Action& action) {
  const auto [kind, first, second] = action;
  if (kind == Kind::push) return push_phase(static_cast<Slot>(first));
  if (kind == Kind::pop) return pop_phase(static_cast<Slot>(first));
  if (kind == Kind::claim_forward) return claim_forward();
  const std::lock_guard lock(mutex_);
  switch (kind) {
    case Kind::begin_lap:
    case Kind::split_lap:
    case Kind::resume_lap:
      if (kind != Kind::resume_lap) former_step_ = current_.position.step;
      current_.position.step = kind == Kind::begin_lap ? if_known(first).value_or(0) : former_step_;
      if (std::exchange(lap_has_steps_, false)) ++lap_;
      return publish_activity();
    case Kind::set_progress:
      current_.position.epoch = if_known(first);
      current_.position.total = if_known(second);
      return;
    case Kind::add_samples: current_.samples += if_known(first).value_or(0); return;
    case Kind::add_tokens: current_.tokens += if_known(first).value_or(0); return;
    case Kind::add_input: current_.input += first; return;
    case Kind::set_skipped: current_.skipped = true; return;
    case Kind::set_evaluating: is_evaluating_ = first != 0; return publish_activity();
    case Kind::spend_wait:
      if (device_) wait_budget_.spend();
      return;
    case Kind::enter_stage: return enter_stage(static_cast<Stage>(first), if_known(second));
    case Kind::leave_stage: return leave_stage();
    case Kind::claim_evaluation: send_heartbeat(); [[fallthrough]];
    default:
      current_.clock.apply(kind, sys::monotonic_now());
      if (device_) device_->add(kind);
  }
}

void StepAccumulator::publish_activity() {
  const protocol::Activity activity{(training_ ? training_->state : current_).position.step,
                                    current_.clock.phase(), is_evaluating_ || training_};
  beacon_.activity.store(activity.pack(), std::memory_order_relaxed);
}

/// Evaluation in a plain loop has no steps, and must not look like a hang.
void StepAccumulator::send_heartbeat() {
  const Nanos now = sys::monotonic_now();
  if (!has_steps_ || now - last_heartbeat_ < std::chrono::milliseconds(200)) return;
  last_heartbeat_ = now;
  outbox_.send(protocol::Part{});
}

void StepAccumulator::push_phase(Slot slot) {
  if (timeline_.is_open()) timeline_.begin_phase(slot);
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  current_.clock.push(slot, now);
  publish_activity();
  if (device_) device_->push(slot, now);
  // Beside a GPU, only the share of the readings in which the host had no lead counts anyway.
  if (slot == Slot::wait && !device_) sched_stat_.begin_wait();
}

void StepAccumulator::pop_phase(Slot slot) {
  std::unique_lock lock(mutex_);
  if (slot == Slot::wait) sched_stat_.end_wait();
  const Nanos now = sys::monotonic_now();
  const std::optional<Nanos> began = current_.clock.pop(slot, now);
  publish_activity();
  if (device_) device_->pop(slot, now);
  lock.unlock();
  if (!began || slot >= rest_slot || !timeline_.is_open()) return;
  timeline_.end_phase(slot);
  timeline_.add(trace::Kind::phase, name_of(slot), {*began, now});
}

void StepAccumulator::claim_forward() {
  std::unique_lock lock(mutex_);
  const Interval forward = current_.clock.claim_forward(sys::monotonic_now());
  if (device_) device_->add(Kind::claim_forward);
  lock.unlock();
  if (timeline_.is_open()) timeline_.add(trace::Kind::phase, name_of(Slot::forward), forward);
}

void StepAccumulator::count_dropped() {
  const std::lock_guard lock(mutex_);
  ranges_.count_dropped();
}

void StepAccumulator::restart(Nanos now) {
  const std::lock_guard lock(mutex_);
  current_.clock.restart(now);
  if (device_) device_->restart(now);
}

void StepAccumulator::skip(Interval interval) {
  const std::lock_guard lock(mutex_);
  current_.clock.skip(interval);
  if (device_) device_->skip(interval);
}

StepAccumulator::Position StepAccumulator::position() {
  const std::lock_guard lock(mutex_);
  return current_.position;
}

int64_t StepAccumulator::training_step() {
  const std::lock_guard lock(mutex_);
  return (training_ ? training_->state : current_).position.step;
}

void StepAccumulator::set_step(int64_t step) {
  const std::lock_guard lock(mutex_);
  current_.position.step = step;
  publish_activity();
}

void StepAccumulator::enter_stage(Stage stage, std::optional<int64_t> total) {
  leave_stage();
  const Nanos now = sys::monotonic_now();
  current_.clock.push(evaluation_slot, now);
  training_ = {std::exchange(current_, {{.stage = stage, .total = total}}), ranges_.take()};
  current_.clock.restart(now);
  if (device_) device_->add(Kind::enter_stage);
  publish_activity();
}

void StepAccumulator::leave_stage() {
  if (!training_) return;
  PausedTraining& training = *training_;
  send_values_without_step();
  current_ = std::move(training.state);
  current_.clock.pop(evaluation_slot, sys::monotonic_now());
  if (device_) device_->add(Kind::leave_stage);
  ranges_.put_back(std::move(training.values));
  training_.reset();
  publish_activity();
}

std::pair<protocol::Step, Nanos> StepAccumulator::take(DeviceClock::End end) {
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  StepClock::Reading reading =
      end.at_mark ? current_.clock.take_to_mark() : current_.clock.take(now);
  if (device_ && device_->is_sparse() && current_.position.stage == Stage::fit)
    device_->note_host_step(reading);
  protocol::Part values = ranges_.take();
  reading.phases.insert(reading.phases.end(), std::make_move_iterator(values.timers.begin()),
                        std::make_move_iterator(values.timers.end()));
  protocol::AgentFields extra{.late = std::exchange(current_.deferred, 0),
                              .dropped = values.dropped,
                              .evaluation = reading.evaluation,
                              .lap = lap_,
                              .on_device = device_.has_value(),
                              .ago = now - current_.clock.marked_at()};
  if (current_.samples > 0) extra.samples = std::exchange(current_.samples, 0);
  if (current_.tokens > 0) extra.tokens = std::exchange(current_.tokens, 0);
  if (const int64_t input = std::exchange(current_.input, 0); !extra.tokens) extra.input = input;
  extra.cpu = sched_stat_.take(now, device_.has_value());
  if (device_) {
    DeviceClock& device = *device_;
    if (current_.position.stage == Stage::fit && wait_budget_.end_step(current_.position.step + 1))
      device.miss_waits();
    end.ticket = ticket();
    device.end_step(end);
    step_is_unsent_ = true;
  }
  extra.ticket = std::exchange(current_.ticket, std::nullopt);
  has_steps_ = true;
  lap_has_steps_ = lap_has_steps_ || current_.position.stage == Stage::fit;
  const int64_t number = current_.position.step++;
  publish_activity();
  return {protocol::Step{.step = number,
                         .stage = current_.position.stage,
                         .epoch = current_.position.epoch,
                         .total = current_.position.total,
                         .skipped = std::exchange(current_.skipped, false),
                         .metrics = std::move(values.metrics),
                         .timers = std::move(reading.phases),
                         .duration = reading.duration,
                         .agent = extra},
          current_.clock.marked_at()};
}

bool StepAccumulator::flush() {
  const std::lock_guard lock(mutex_);
  leave_stage();
  if (const protocol::Seconds saving = current_.clock.untaken(Slot::checkpoint);
      has_steps_ && saving > protocol::Seconds{})
    outbox_.send(protocol::Facts{{{"final_checkpoint_seconds", saving.count()}}});
  return send_values_without_step();
}

bool StepAccumulator::send_values_without_step() {
  protocol::Part rest = ranges_.take();
  if (rest == protocol::Part{}) return false;
  const bool has_own =
      std::ranges::count(rest.timers, protocol::TimerKind::own, &protocol::Timer::kind) > 0 ||
      std::ranges::any_of(rest.metrics,
                          [&](const auto& metric) { return ranges_.is_own(metric.name); });
  rest.stage = current_.position.stage;
  outbox_.send(std::move(rest));
  return has_own;
}

}  // namespace profrun::agent
