#pragma once

#include <optional>
#include <vector>

#include "protocol/event.hpp"

namespace profrun::stats {

using protocol::Seconds;

/// Where a run's wall time can go.
enum class TimeUse {
  startup,
  compile,
  steps,
  evaluation,
  checkpoint,
  capture,
  restarts,
  shutdown,
  other
};

/// A rank's time outside its steps, from the moments at which its events arrived. All moments count
/// from its launcher's start.
struct WallClock {
  /// A stretch that was not plain training.
  struct Span {
    TimeUse use;
    Seconds start;
    Seconds end;
    PROFRUN_FIELDS(use, start, end)
  };

  /// Takes a step of any stage, as the host timed it.
  void on_step(const protocol::Step& event, Seconds arrival, bool is_captured);
  /// torchrun has started the rank's process again.
  void on_restart() { is_restarting_ = last_end.has_value(); }
  void on_compilation(Seconds duration, Seconds arrival);
  /// Whether the next step holds a compilation.
  [[nodiscard]] bool has_compiled() const { return compile_after_steps > Seconds{}; }

  std::optional<Seconds> first_begin;
  std::optional<Seconds> last_end;
  Seconds latest{};  ///< The launcher's latest record.
  /// Steps of other stages that no training step has counted as its evaluation.
  Seconds other_stages{};
  Seconds restart_gaps{};
  int64_t restarts = 0;
  int64_t lost_steps = 0;
  int64_t evaluations = 0;

  // Compiling, by what it fell into.
  Seconds compile_before_steps{};
  Seconds compile_in_first_steps{};
  Seconds compile_in_steps{};
  Seconds compile_in_evaluation{};
  Seconds compile_after_steps{};

  // What the sampler saw after the last step, since no step will report it.
  Seconds final_evaluation{};
  Seconds final_checkpoint{};  ///< For a rank that ended before its agent could give the time.

  std::vector<Span> spans;  ///< In order of their ends; in a long run, the longest only.

 private:
  void count_restart(const protocol::Step& step, Seconds begin);
  void count_compilation(const protocol::Step& step, bool is_first);
  void add_span(const Span& span);

  bool is_restarting_ = false;
  bool awaits_resumed_step_ = false;
  Seconds stages_since_training_{};
  std::optional<int64_t> last_training_step_;
  std::optional<int64_t> steps_since_checkpoint_;
  PROFRUN_FIELDS(first_begin, last_end, latest, other_stages, restart_gaps, restarts, lost_steps,
                 evaluations, compile_before_steps, compile_in_first_steps, compile_in_steps,
                 compile_in_evaluation, compile_after_steps, final_evaluation, final_checkpoint,
                 spans, is_restarting_, awaits_resumed_step_, stages_since_training_,
                 last_training_step_, steps_since_checkpoint_)
};

}  // namespace profrun::stats

template <>
inline constexpr std::array<std::string_view, 9>
    profrun::protocol::names_of<profrun::stats::TimeUse> = {"startup",    "compile",    "steps",
                                                            "evaluation", "checkpoint", "capture",
                                                            "restarts",   "shutdown",   "other"};
