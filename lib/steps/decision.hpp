#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "protocol/phases.hpp"

namespace profrun::steps {

/// The address of one of the program's objects, or of a thread.
enum class Id : uintptr_t { none };

/// Where a step's time can go: to a phase, or to one of the two slots that follow the phases.
using Slot = protocol::Phase;
inline constexpr Slot rest_slot{protocol::phase_table.size()};
inline constexpr Slot evaluation_slot{protocol::phase_table.size() + 1};

/// A stamp is a CUDA event on the training stream. It gives the actions that follow it a time on
/// the GPU's clock.
enum class Stamp {
  none,
  optional,   ///< No step's time depends on it.
  required,   ///< If it cannot be recorded, its step has no time.
  following,  ///< Training is seen to run here, so the current stream becomes the training stream.
  bounding,   ///< As `required`, and recorded even where stamps are kept sparse.
};

/// One thing for the agent to do. A negative number stands for "unknown".
struct Action {
  /// The order matters to ends_step() and moves_steps().
  enum class Kind {
    end_step,          ///< A detected step ends now.
    end_step_at_mark,  ///< A detected step turns out to have ended at the latest mark.
    end_own_step,      ///< The program has ended a step itself.
    begin_step,        ///< Does nothing if the step has begun.
    restart_step,      ///< The time so far was set-up, and is in no step.
    begin_lap,         ///< A lap starts at step `first`.
    split_lap,         ///< A lap starts, in which the steps count on.
    resume_lap,        ///< A lap starts at the step that the one before the latest had come to.
    set_progress,      ///< `first` is the epoch, and `second` the total of steps.
    enter_stage,       ///< `first` is a protocol::Stage, and `second` its total of steps.
    leave_stage,
    push,        ///< Opens the slot `first`.
    pop,         ///< Closes the slot `first`, if it is open.
    spend_wait,  ///< Counts a timed wait against the step's budget.
    mark,        ///< This and the claims are explained in agent::StepClock.
    begin_forward,
    claim_forward,
    claim_optimizer,
    claim_evaluation,
    add_samples,  ///< `first` more samples are in the step's global batch.
    add_tokens,   ///< `first` more tokens are in this rank's batches.
    add_input,    ///< `first` more elements, or a multiple of them, entered the model.
    set_skipped,
    set_evaluating,  ///< `first` is 1 if the time from here on is likely to be claimed as
                     ///< evaluation.
  };

  Kind kind;
  int64_t first;
  int64_t second;

  [[nodiscard]] bool ends_step() const { return kind <= Kind::end_own_step; }
  /// Such an action may open or close a window.
  [[nodiscard]] bool moves_steps() const { return kind <= Kind::resume_lap; }
};

/// What follows from one event: first a stamp, if the job runs on a GPU, and then the actions.
class Decision {
 public:
  Stamp stamp = Stamp::none;

  void add(Action::Kind kind, int64_t first = 0, int64_t second = 0) {
    actions_[size_++] = {kind, first, second};
  }
  void push(Slot slot) { add(Action::Kind::push, static_cast<int64_t>(slot)); }
  void pop(Slot slot) { add(Action::Kind::pop, static_cast<int64_t>(slot)); }

  [[nodiscard]] std::span<const Action> actions() const { return {actions_.data(), size_}; }

 private:
  size_t size_ = 0;
  /// No event needs more than one action for each slot, or else thirteen.
  std::array<Action, protocol::phase_table.size() + 13> actions_;
};

}  // namespace profrun::steps
