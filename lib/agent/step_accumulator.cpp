#include "agent/step_accumulator.hpp"

#include <algorithm>
#include <utility>

#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

using protocol::Stage;

constexpr auto stage_count = static_cast<int64_t>(protocol::names_of<Stage>.size());

std::string_view slot_name(Slot slot) {
  return protocol::names_of<protocol::Phase>[static_cast<size_t>(slot)];
}

}  // namespace

RangeTable::Range* StepAccumulator::range(std::string_view name, protocol::TimerKind kind) {
  const std::lock_guard lock(mutex_);
  return ledger_.range(name, kind);
}

const RangeTable::Range* StepAccumulator::known_range(std::string_view name) {
  const std::lock_guard lock(mutex_);
  return ledger_.known(name);
}

void StepAccumulator::add_range(RangeTable::Range& range, Interval interval) {
  if (timeline_.is_open()) timeline_.add(trace::Kind::range, range.name, interval);
  const std::lock_guard lock(mutex_);
  ledger_.add(range, interval.end - interval.start);
}

void StepAccumulator::log(protocol::Metric metric, bool automatic) {
  const std::lock_guard lock(mutex_);
  add_metric(std::move(metric), automatic);
}

void StepAccumulator::add_metric(protocol::Metric metric, bool automatic) {
  ledger_.log(std::move(metric), automatic);
  if (ledger_.is_full()) outbox_.send(ledger_.take());
}

StepAccumulator::Ticket StepAccumulator::ticket() {
  if (!pass_.ticket)
    pass_.ticket = tickets_++ * stage_count + static_cast<int64_t>(pass_.position.stage);
  return *pass_.ticket;
}

StepAccumulator::Ticket StepAccumulator::defer() {
  const std::lock_guard lock(mutex_);
  ++pass_.deferred;
  return ticket();
}

void StepAccumulator::deliver(Ticket issued, std::optional<protocol::Metric> metric,
                              bool automatic) {
  const std::lock_guard lock(mutex_);
  if (issued < 0) return;
  if (issued == pass_.ticket) {
    --pass_.deferred;
    if (metric) add_metric(std::move(*metric), automatic);
    return;
  }
  std::vector<protocol::Metric> metrics;
  if (metric && !(automatic && ledger_.is_own(metric->name))) metrics = {std::move(*metric)};
  if (training_ && issued == training_->pass.ticket) {
    --training_->pass.deferred;
    std::ranges::move(metrics, std::back_inserter(training_->values.metrics));
    return;
  }
  // Without an entry, its stage was left before the step ended.
  const auto owed = owed_.find(issued);
  outbox_.send(protocol::Late{static_cast<Stage>(issued % stage_count),
                              owed != owed_.end() ? owed->second.step : 0, std::move(metrics),
                              issued});
  if (owed != owed_.end() && --owed->second.metrics == 0) owed_.erase(owed);
}

int64_t StepAccumulator::stamp(bool is_recorded) {
  const std::lock_guard lock(mutex_);
  if (!device_)
    device_.emplace(pass_.clock, training_ ? std::optional(training_->pass.clock) : std::nullopt);
  return device_->stamp(sys::monotonic_now(), is_recorded);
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

void StepAccumulator::abandon_stamps() {
  const std::lock_guard lock(mutex_);
  if (device_) device_->abandon();
  flush_device_times();
}

int64_t StepAccumulator::budget_waits(int64_t timed, bool missed_some) {
  const std::lock_guard lock(mutex_);
  if (device_ && missed_some) device_->add(DeviceClock::Action::miss_waits);
  return wait_budget_.next(pass_.position.step + 1, timed, missed_some);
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

void StepAccumulator::push_phase(Slot slot) {
  if (timeline_.is_open()) timeline_.begin_phase(slot);
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  pass_.clock.push(slot, now);
  if (device_) device_->push(slot, now);
  // Beside a GPU, only the share of the readings in which the host had no lead counts anyway.
  if (slot == Slot::wait && !device_) processor_.begin_wait();
}

void StepAccumulator::pop_phase(Slot slot) {
  std::unique_lock lock(mutex_);
  if (slot == Slot::wait) processor_.end_wait();
  const Nanos now = sys::monotonic_now();
  const std::optional<Nanos> began = pass_.clock.pop(slot, now);
  if (device_) device_->pop(slot, now);
  lock.unlock();
  if (!began || slot >= Slot::rest || !timeline_.is_open()) return;
  timeline_.end_phase(slot);
  timeline_.add(trace::Kind::phase, slot_name(slot), {*began, now});
}

void StepAccumulator::claim_forward() {
  std::unique_lock lock(mutex_);
  const Interval forward = pass_.clock.claim_forward(sys::monotonic_now());
  if (device_) device_->add(DeviceClock::Action::claim_forward);
  lock.unlock();
  if (timeline_.is_open()) timeline_.add(trace::Kind::phase, slot_name(Slot::forward), forward);
}

void StepAccumulator::claim_optimizer() {
  const std::lock_guard lock(mutex_);
  pass_.clock.claim_optimizer(sys::monotonic_now());
  if (device_) device_->add(DeviceClock::Action::claim_optimizer);
}

void StepAccumulator::claim_evaluation() {
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  pass_.clock.claim_evaluation(now);
  if (device_) device_->add(DeviceClock::Action::claim_evaluation);
  // Evaluation in a plain loop has no steps, and must not look like a hang.
  if (now - last_sign_of_life_ < std::chrono::milliseconds(200)) return;
  last_sign_of_life_ = now;
  if (has_steps_) outbox_.send(protocol::Part{});
}

void StepAccumulator::mark() {
  const std::lock_guard lock(mutex_);
  pass_.clock.mark(sys::monotonic_now());
  if (device_) device_->add(DeviceClock::Action::mark);
}

void StepAccumulator::set_skipped() {
  const std::lock_guard lock(mutex_);
  pass_.skipped = true;
}

void StepAccumulator::count_dropped() {
  const std::lock_guard lock(mutex_);
  ledger_.count_dropped();
}

void StepAccumulator::add_samples(int64_t count) {
  const std::lock_guard lock(mutex_);
  pass_.samples += count;
}

void StepAccumulator::restart(Nanos now) {
  const std::lock_guard lock(mutex_);
  pass_.clock.restart(now);
  if (device_) device_->restart(now);
}

void StepAccumulator::skip(Interval interval) {
  const std::lock_guard lock(mutex_);
  pass_.clock.skip(interval);
  if (device_) device_->skip(interval);
}

StepAccumulator::Position StepAccumulator::position() {
  const std::lock_guard lock(mutex_);
  return pass_.position;
}

int64_t StepAccumulator::training_step() {
  const std::lock_guard lock(mutex_);
  return (training_ ? training_->pass : pass_).position.step;
}

void StepAccumulator::set_step(int64_t step) {
  const std::lock_guard lock(mutex_);
  pass_.position.step = step;
}

void StepAccumulator::begin_lap(int64_t step) {
  const std::lock_guard lock(mutex_);
  pass_.position.step = step;
  if (std::exchange(lap_has_steps_, false)) ++lap_;
}

void StepAccumulator::set_progress(std::optional<int64_t> epoch, std::optional<int64_t> total) {
  const std::lock_guard lock(mutex_);
  pass_.position.epoch = epoch;
  pass_.position.total = total;
}

void StepAccumulator::enter_stage(Stage stage, std::optional<int64_t> total) {
  leave_stage();
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  pass_.clock.push(Slot::evaluation, now);
  training_ = {std::exchange(pass_, {{.stage = stage, .total = total}}), ledger_.take()};
  pass_.clock.restart(now);
  if (device_) device_->add(DeviceClock::Action::enter_stage);
}

void StepAccumulator::leave_stage() {
  const std::lock_guard lock(mutex_);
  if (!training_) return;
  send_leftovers();
  pass_ = std::move(training_->pass);
  pass_.clock.pop(Slot::evaluation, sys::monotonic_now());
  if (device_) device_->add(DeviceClock::Action::leave_stage);
  ledger_.put_back(std::move(training_->values));
  training_.reset();
}

std::pair<protocol::Step, Nanos> StepAccumulator::take(DeviceClock::End end) {
  const std::lock_guard lock(mutex_);
  const Nanos now = sys::monotonic_now();
  StepClock::Reading reading = end.at_mark ? pass_.clock.take_to_mark() : pass_.clock.take(now);
  protocol::Part values = ledger_.take();
  reading.phases.insert(reading.phases.end(), std::make_move_iterator(values.timers.begin()),
                        std::make_move_iterator(values.timers.end()));
  protocol::AgentFields extra{.late = std::exchange(pass_.deferred, 0),
                              .dropped = values.dropped,
                              .evaluation = reading.evaluation,
                              .lap = lap_,
                              .on_device = device_.has_value()};
  if (pass_.samples > 0) extra.samples = std::exchange(pass_.samples, 0);
  extra.cpu = processor_.take(now);
  if (device_) {
    end.ticket = ticket();
    device_->end_step(end);
    step_is_unsent_ = true;
  }
  if (extra.late > 0) owed_[ticket()] = {pass_.position.step, extra.late};
  extra.ticket = std::exchange(pass_.ticket, std::nullopt);
  has_steps_ = true;
  lap_has_steps_ = lap_has_steps_ || pass_.position.stage == Stage::fit;
  return {protocol::Step{.step = pass_.position.step++,
                         .stage = pass_.position.stage,
                         .epoch = pass_.position.epoch,
                         .total = pass_.position.total,
                         .skipped = std::exchange(pass_.skipped, false),
                         .metrics = std::move(values.metrics),
                         .timers = std::move(reading.phases),
                         .duration = reading.duration,
                         .agent = extra},
          pass_.clock.marked_at()};
}

bool StepAccumulator::flush() {
  leave_stage();
  const std::lock_guard lock(mutex_);
  return send_leftovers();
}

bool StepAccumulator::send_leftovers() {
  protocol::Part rest = ledger_.take();
  if (rest == protocol::Part{}) return false;
  const bool has_own =
      std::ranges::count(rest.timers, protocol::TimerKind::own, &protocol::Timer::kind) > 0 ||
      std::ranges::any_of(rest.metrics,
                          [&](const auto& metric) { return ledger_.is_own(metric.name); });
  rest.stage = pass_.position.stage;
  outbox_.send(std::move(rest));
  return has_own;
}

}  // namespace profrun::agent
