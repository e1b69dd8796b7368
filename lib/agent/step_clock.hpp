#pragma once

#include <array>
#include <chrono>
#include <optional>
#include <vector>

#include "protocol/event.hpp"
#include "steps/decision.hpp"

namespace profrun::agent {

using Nanos = std::chrono::nanoseconds;

using steps::evaluation_slot;
using steps::rest_slot;
using steps::Slot;

struct Interval {
  Nanos start;
  Nanos end;
};

/// Divides a step's time between phases. Each moment belongs to the innermost open one alone, so
/// the phases and the rest add up to the step. Time is an argument: this class reads no clock.
class StepClock {
 public:
  struct Reading {
    Nanos duration{};  ///< Without evaluation.
    Nanos evaluation{};
    std::vector<protocol::Timer> phases;
  };

  /// Forgets all time so far.
  void restart(Nanos now);
  /// Leaves an interval out of the step altogether.
  void skip(Interval interval);

  void push(Slot slot, Nanos now);
  /// Gives when the phase began. Does nothing if it is not open.
  std::optional<Nanos> pop(Slot slot, Nanos now);

  [[nodiscard]] bool is_in(Slot slot) const { return !open_.empty() && open_.back().first == slot; }
  /// The innermost open slot, if it is a phase.
  [[nodiscard]] std::optional<Slot> phase() const {
    return open_.empty() || open_.back().first >= rest_slot ? std::nullopt
                                                            : std::optional(open_.back().first);
  }
  /// Gives an interval to a phase that was never opened for it.
  void give(Slot slot, Interval interval, int64_t calls);

  /// Declares that the time so far is no part of the next forward pass.
  void begin_forward(Nanos now);
  /// Nothing announces a forward pass. When a backward pass begins, this declares that the time
  /// outside any phase since the last fetch, backward pass or optimizer step was one.
  Interval claim_forward(Nanos now);
  /// Nothing announces the end of an optimizer's closure. This gives the optimizer the time
  /// outside any phase since the closure's last backward pass.
  void claim_optimizer(Nanos now);

  /// Remembers this moment, for take_to_mark() or claim_evaluation().
  void mark(Nanos now);
  /// Declares that the time since the mark was evaluation, and marks anew.
  void claim_evaluation(Nanos now);

  /// Runs the mark or the claim of that name.
  void apply(steps::Action::Kind kind, Nanos now);

  /// Ends the step.
  Reading take(Nanos now);
  /// Ends the step at the mark, and gives the time since to the next one.
  Reading take_to_mark();
  /// The time in a slot that no step has taken yet.
  [[nodiscard]] Nanos untaken(Slot slot) const { return totals_[static_cast<size_t>(slot)].time; }
  [[nodiscard]] Nanos marked_at() const { return marked_at_; }

 private:
  struct Total {
    Nanos time{};
    int64_t calls = 0;
  };
  using Totals = std::array<Total, static_cast<size_t>(evaluation_slot) + 1>;

  Total& total(Slot slot) { return totals_[static_cast<size_t>(slot)]; }
  void settle(Nanos now);
  void anchor(Nanos now);

  Totals totals_{};
  Totals marked_{};
  Nanos marked_at_{};
  std::vector<std::pair<Slot, Nanos>> open_;
  Nanos settled_{};
  Nanos unclaimed_{};  ///< The part of `rest` that a backward pass would claim.
  Nanos anchored_{};
};

}  // namespace profrun::agent
