#include "agent/step_clock.hpp"

#include <algorithm>

namespace profrun::agent {

void StepClock::restart(Nanos now) {
  totals_ = marked_ = {};
  settled_ = marked_at_ = now;
  anchor(now);
}

void StepClock::skip(Interval interval) {
  settle(interval.start);
  settled_ = std::max(settled_, interval.end);
  anchored_ = settled_;
}

void StepClock::push(Slot slot, Nanos now) {
  settle(now);
  open_.emplace_back(slot, now);
  ++total(slot).calls;
  if (slot == rest_slot) anchor(now);
}

std::optional<Nanos> StepClock::pop(Slot slot, Nanos now) {
  settle(now);
  const auto innermost = std::find_if(open_.rbegin(), open_.rend(),
                                      [&](const auto& open) { return open.first == slot; });
  if (innermost == open_.rend()) return std::nullopt;
  const Nanos began = innermost->second;
  open_.erase(std::next(innermost).base());
  // A collection or a wait interrupts a forward pass without ending it.
  if (slot != Slot::gc && slot != Slot::wait) anchor(now);
  return began;
}

void StepClock::give(Slot slot, Interval interval, int64_t calls) {
  settle(interval.start);
  total(slot).time += std::max(interval.end - settled_, Nanos{});
  total(slot).calls += calls;
  settled_ = std::max(settled_, interval.end);
}

void StepClock::begin_forward(Nanos now) {
  settle(now);
  anchor(now);
}

Interval StepClock::claim_forward(Nanos now) {
  settle(now);
  total(rest_slot).time -= unclaimed_;
  total(Slot::forward).time += unclaimed_;
  ++total(Slot::forward).calls;
  const Interval forward{anchored_, now};
  anchor(now);
  return forward;
}

void StepClock::claim_optimizer(Nanos now) {
  settle(now);
  total(rest_slot).time -= unclaimed_;
  total(Slot::optimizer).time += unclaimed_;
  anchor(now);
}

void StepClock::mark(Nanos now) {
  settle(now);
  marked_ = totals_;
  marked_at_ = now;
  anchor(now);
}

void StepClock::claim_evaluation(Nanos now) {
  settle(now);
  // Scripts save right after they evaluate, and that is a cost of its own.
  marked_[static_cast<size_t>(Slot::checkpoint)] = total(Slot::checkpoint);
  Nanos since{};
  for (size_t i = 0; i < totals_.size(); ++i) since += totals_[i].time - marked_[i].time;
  totals_ = marked_;
  total(evaluation_slot).time += since;
  mark(now);
}

void StepClock::apply(steps::Action::Kind kind, Nanos now) {
  using Kind = steps::Action::Kind;
  if (kind == Kind::mark) mark(now);
  if (kind == Kind::begin_forward) begin_forward(now);
  if (kind == Kind::claim_forward) claim_forward(now);
  if (kind == Kind::claim_optimizer) claim_optimizer(now);
  if (kind == Kind::claim_evaluation) claim_evaluation(now);
}

StepClock::Reading StepClock::take(Nanos now) {
  mark(now);
  return take_to_mark();
}

StepClock::Reading StepClock::take_to_mark() {
  Reading reading;
  for (size_t i = 0; i < totals_.size(); ++i) {
    const auto slot = static_cast<Slot>(i);
    const Total& taken = marked_[i];
    (slot == evaluation_slot ? reading.evaluation : reading.duration) += taken.time;
    if (slot < rest_slot && (taken.calls > 0 || taken.time > Nanos{})) {
      reading.phases.reserve(totals_.size());
      reading.phases.push_back({std::string(protocol::names_of<protocol::Phase>[i]), taken.time,
                                taken.calls, protocol::TimerKind::phase});
    }
    totals_[i].time -= taken.time;
    totals_[i].calls -= taken.calls;
  }
  marked_ = {};
  return reading;
}

void StepClock::settle(Nanos now) {
  // Another thread may have read the clock later, and got here first.
  if (now <= settled_) return;
  const Slot slot = open_.empty() ? rest_slot : open_.back().first;
  total(slot).time += now - settled_;
  if (slot == rest_slot) unclaimed_ += now - settled_;
  settled_ = now;
}

void StepClock::anchor(Nanos now) {
  unclaimed_ = {};
  anchored_ = now;
}

}  // namespace profrun::agent
