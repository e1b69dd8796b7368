#include "stats/wall_clock.hpp"

#include <algorithm>
#include <utility>

namespace profrun::stats {
namespace {

Seconds checkpoint_time(const protocol::Step& step) {
  const auto timer =
      std::ranges::find(step.timers, name_of(protocol::Phase::checkpoint), &protocol::Timer::name);
  return timer != step.timers.end() ? timer->total : Seconds{};
}

/// Takes up to `most` from `time`.
Seconds take(Seconds& time, Seconds most) {
  const Seconds taken = std::min(time, most);
  time -= taken;
  return taken;
}

}  // namespace

void WallClock::on_step(const protocol::Step& event, Seconds arrival, bool is_captured) {
  const Seconds evaluation = event.agent ? event.agent->evaluation : Seconds{};
  const Seconds duration = event.duration.value_or(Seconds{});
  const Seconds end = std::max(arrival - (event.agent ? event.agent->ago : Seconds{}),
                               last_end.value_or(Seconds{}));
  const Seconds begin = std::max(end - duration - evaluation, Seconds{});
  count_compilation(event, !first_begin || is_restarting_);
  count_restart(event, begin);
  first_begin = first_begin.value_or(begin);
  last_end = end;

  if (event.stage != protocol::Stage::fit) {
    other_stages += duration;
    stages_since_training_ += duration;
    return add_span({TimeUse::evaluation, begin, end});
  }
  const Seconds staged = std::exchange(stages_since_training_, {});
  other_stages -= std::min(staged, evaluation);
  evaluations += std::max(staged, evaluation) > Seconds{} && last_training_step_ ? 1 : 0;
  if (evaluation > staged) add_span({TimeUse::evaluation, begin, begin + evaluation});
  if (is_captured) add_span({TimeUse::capture, begin + evaluation, end});
  last_training_step_ = event.step;
  if (steps_since_checkpoint_) ++*steps_since_checkpoint_;
  if (const Seconds saving = checkpoint_time(event); saving > Seconds{}) {
    add_span({TimeUse::checkpoint, end - saving, end});
    steps_since_checkpoint_ = 0;
  }
}

void WallClock::count_restart(const protocol::Step& step, Seconds begin) {
  if (std::exchange(is_restarting_, false) && last_end) {
    ++restarts;
    restart_gaps += std::max(begin - *last_end, Seconds{});
    add_span({TimeUse::restarts, *last_end, begin});
    awaits_resumed_step_ = true;
  }
  if (step.stage != protocol::Stage::fit || !std::exchange(awaits_resumed_step_, false)) return;
  const int64_t resumed_at = step.step.value_or(0);
  // An agent counts a plain loop from 0 again, wherever the program has resumed.
  const int64_t lost = resumed_at == 0 && step.agent
                           ? steps_since_checkpoint_.value_or(0)
                           : last_training_step_.value_or(-1) + 1 - resumed_at;
  lost_steps = std::min(lost_steps + std::max<int64_t>(lost, 0), protocol::step_limit);
  if (steps_since_checkpoint_) steps_since_checkpoint_ = 0;
}

void WallClock::on_compilation(Seconds duration, Seconds arrival) {
  compile_after_steps += duration;
  // Those before the first step arrive with it, and have no moment of their own.
  if (first_begin) add_span({TimeUse::compile, arrival - duration, arrival});
}

void WallClock::count_compilation(const protocol::Step& step, bool is_first) {
  Seconds left = std::exchange(compile_after_steps, {});
  const Seconds duration = step.duration.value_or(Seconds{});
  const Seconds evaluation = step.agent ? step.agent->evaluation : Seconds{};
  if (step.stage != protocol::Stage::fit) {
    compile_in_evaluation += take(left, duration);
  } else {
    compile_in_evaluation += take(left, evaluation);
    (is_first || !last_training_step_ ? compile_in_first_steps : compile_in_steps) +=
        take(left, duration);
  }
  if (!first_begin) compile_before_steps += left;
}

void WallClock::add_span(const Span& span) {
  constexpr size_t max_spans = 256;
  constexpr Seconds arrival_error{0.015};
  if (span.end <= span.start) return;
  if (!spans.empty() && spans.back().use == span.use && span.use != TimeUse::checkpoint &&
      span.start <= spans.back().end + arrival_error) {
    spans.back().end = std::max(spans.back().end, span.end);
    return;
  }
  if (spans.size() == max_spans)
    spans.erase(std::ranges::min_element(spans, {},
                                         [](const Span& each) { return each.end - each.start; }));
  spans.push_back(span);
}

}  // namespace profrun::stats
