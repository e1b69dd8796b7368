#include "agent/device_clock.hpp"

#include <algorithm>

namespace profrun::agent {
namespace {

/// Below this lead, the host counts as having none: an idle GPU needs a moment to reach an event
/// too.
constexpr Nanos least_lead = std::chrono::microseconds(500);

/// Where stamps are sparse, fetches get them if each takes the host this long, and all of them this
/// share of its step. A healthy loader hands its batches over in far less.
constexpr protocol::Seconds long_fetch = std::chrono::milliseconds(2);
constexpr double long_fetch_share = 0.05;

void prepend(protocol::DeviceTime& time, const protocol::DeviceTime& first_part) {
  if (!time.duration || !first_part.duration) return time.duration.reset();
  *time.duration += *first_part.duration;
  time.host_bound += first_part.host_bound;
  time.phases.insert(time.phases.begin(), first_part.phases.begin(), first_part.phases.end());
}

}  // namespace

DeviceClock::DeviceClock(const StepClock& current, const std::optional<StepClock>& paused_training)
    : current_{current} {
  if (paused_training) paused_training_ = StageState{*paused_training};
}

bool DeviceClock::is_timed(Slot slot) const {
  return !is_sparse_ || slot == Slot::checkpoint || (slot == Slot::data && has_long_fetches_);
}

bool DeviceClock::needs_stamp(const steps::Action& action) const {
  switch (action.kind) {
    case Action::push:
    case Action::pop: return is_timed(static_cast<Slot>(action.first));
    case Action::end_step:
    case Action::end_own_step:
    case Action::restart_step:
    case Action::enter_stage:
    case Action::leave_stage:
    case Action::mark:
    case Action::claim_evaluation: return true;
    default: return false;
  }
}

void DeviceClock::glance(Nanos now, bool is_idle) {
  const Nanos since = now - std::exchange(glanced_at_, now).value_or(now);
  const bool was_idle = std::exchange(was_idle_, is_idle);
  if (is_idle && !is_host_waiting_) {
    // A stream that has only now become idle may have been waited for.
    if (was_idle) next_.without_lead += since;
    collecting_without_lead_ = next_.collecting;
  }
  next_.collecting = collecting_without_lead_;
}

void DeviceClock::note_host_step(const StepClock::Reading& step) {
  const auto data = std::ranges::find(step.phases, name_of(Slot::data), &protocol::Timer::name);
  has_long_fetches_ = data != step.phases.end() && data->total >= long_fetch * data->calls &&
                      data->total >= long_fetch_share * step.duration;
}

int64_t DeviceClock::stamp(Nanos now, bool is_recorded) {
  collecting_without_lead_ = {};
  if (std::exchange(collecting_since_, std::nullopt)) queue(Push{Slot::gc});
  Stamp stamp = std::exchange(next_, {.number = next_.number + 1});
  stamp.host = stamped_at_ = now;
  stamp.is_recorded = is_recorded;
  queue(stamp);
  return stamp.number;
}

void DeviceClock::push(Slot slot, Nanos now) {
  is_host_waiting_ = is_host_waiting_ || slot == Slot::wait;
  if (slot == Slot::gc) {
    collecting_since_ = now;
  } else if (is_timed(slot)) {
    queue(Push{slot});
  }
}

void DeviceClock::pop(Slot slot, Nanos now) {
  is_host_waiting_ = is_host_waiting_ && slot != Slot::wait;
  if (slot != Slot::gc || !collecting_since_) return queue(Pop{slot});
  next_.collecting += now - *collecting_since_;
  ++next_.collections;
  collecting_since_.reset();
}

void DeviceClock::add(Action action) {
  const bool is_of_phase = action == Action::begin_forward || action == Action::claim_forward ||
                           action == Action::claim_optimizer;
  if (!is_sparse_ || !is_of_phase) queue(action);
}

void DeviceClock::skip(Interval host) {
  next_.skipped += host.end - host.start;
  next_.skipped_until = host.end;
  if (glanced_at_) glanced_at_ = host.end;
}

void DeviceClock::restart(Nanos now) {
  queue(Restart{});
  collecting_without_lead_ = {};
  next_ = {.number = next_.number, .skipped = now - stamped_at_, .skipped_until = now};
}

void DeviceClock::queue(const Entry& entry) {
  entries_.push_back(entry);
  if (entries_.size() == 1) run_until(0);
}

void DeviceClock::run_until(int64_t number) {
  for (; !entries_.empty(); entries_.pop_front()) {
    const auto* stamp = std::get_if<Stamp>(&entries_.front());
    if (stamp != nullptr && stamp->is_recorded && stamp->number >= number) return;
    std::visit([this](const auto& entry) { run(entry); }, entries_.front());
  }
}

void DeviceClock::abandon() {
  run_until(INT64_MAX);
  run(Stamp{});
}

void DeviceClock::resolve(int64_t number, std::optional<Nanos> since_previous, Nanos now) {
  run_until(number);
  if (entries_.empty() || std::get<Stamp>(entries_.front()).number != number) return;
  const Stamp stamp = std::get<Stamp>(entries_.front());
  entries_.pop_front();
  if (!since_previous && has_time_) run(Stamp{});
  const Nanos time =
      since_previous ? time_ + *since_previous : std::max(time_, stamp.host + offset_);
  // The GPU got there after it was last seen to lag, and before now. That also follows drift.
  offset_ = std::max(std::min(offset_, time - std::max(stamp.host, lagged_at_)), time - now);
  resolved_at_ = now;
  if (has_time_ && time > time_) reach(stamp, time);
  time_ = time;
  has_time_ = has_new_stamp_ = true;
  is_in_gap_ = false;
  run_until(0);
}

void DeviceClock::reach(const Stamp& stamp, Nanos time) {
  Nanos from = time_;
  if (stamp.skipped > Nanos{}) {
    from = std::clamp(stamp.skipped_until + offset_, time_, std::min(time, time_ + stamp.skipped));
    current_.clock.skip({time_, from});
  }
  // A short collection has no stamps of its own, and costs something only if the lead is gone.
  const bool has_lead = !is_sparse_ && time - offset_ - stamp.host >= least_lead;
  const Nanos collecting = has_lead ? Nanos{} : std::min(stamp.collecting, time - from);
  if (stamp.collections > 0)
    current_.clock.give(Slot::gc, {time - collecting, time}, stamp.collections);
  if (has_lead || current_.clock.is_in(Slot::wait)) return;
  current_.host_bound += is_sparse_ ? std::min(stamp.without_lead, time - from) : time - from;
}

void DeviceClock::run(const Stamp& /*unresolved*/) { current_.has_gap = is_in_gap_ = true; }

void DeviceClock::run(Restart /*restart*/) {
  current_.clock.restart(time_);
  current_.host_bound = {};
  current_.has_gap = is_in_gap_;
}

void DeviceClock::run(Action action) {
  switch (action) {
    case Action::enter_stage:
      current_.clock.push(evaluation_slot, time_);
      paused_training_ = std::exchange(current_, {});
      return run(Restart{});
    case Action::leave_stage:
      if (!paused_training_) return;
      current_ = std::move(*paused_training_);
      paused_training_.reset();
      current_.clock.pop(evaluation_slot, time_);
      current_.has_gap = current_.has_gap || is_in_gap_;
      return;
    default: return current_.clock.apply(action, time_);
  }
}

void DeviceClock::run(const End& end) {
  // Without a stamp of its own, a step's work would be counted in the next.
  const bool has_end = end.at_mark ? !current_.has_gap : has_new_stamp_ && !is_in_gap_;
  StepClock::Reading reading =
      end.at_mark ? current_.clock.take_to_mark() : current_.clock.take(time_);
  protocol::DeviceTime time{.ticket = end.ticket};
  if (has_end && !current_.has_gap && end.has_known_start) {
    time = {.ticket = end.ticket,
            .duration = reading.duration,
            .evaluation = reading.evaluation,
            .host_bound = std::min(current_.host_bound, reading.duration),
            .ago = std::max(resolved_at_ - (time_ - offset_), Nanos{}),
            .untimed_waits = current_.has_untimed_waits || is_sparse_,
            .phases = std::move(reading.phases)};
  }
  if (end.includes_previous) prepend(time, previous_);
  current_.host_bound = {};
  current_.has_gap = !has_end;
  current_.has_untimed_waits = has_new_stamp_ = false;
  previous_ = times_.emplace_back(std::move(time));
}

}  // namespace profrun::agent
