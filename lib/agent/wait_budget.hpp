#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

#include "protocol/sampling.hpp"

namespace profrun::agent {

/// Says how many of a step's waits for other ranks are timed on the GPU. Each takes two events, and
/// FSDP may wait hundreds of times a step. So beyond a few, all are timed only on a sample of the
/// steps, which is the same on every rank or nested within the others'.
class WaitBudget {
 public:
  /// Takes what became of the step that is ending, and gives the budget for `next_step`.
  int64_t next(int64_t next_step, int64_t timed, bool missed_some) {
    waits_ = missed_some ? std::max(waits_, timed) : timed;
    const int64_t affordable = std::max<int64_t>(
        waits_ > few_waits ? mean_sampled_waits : few_waits, step_time_ / step_time_per_wait);
    unsigned halvings = 0;
    while (waits_ > affordable << halvings) ++halvings;
    const bool times_all =
        ++steps_ < first_steps || protocol::is_sampled(static_cast<uint64_t>(next_step), halvings);
    // Finite, since an evaluation of any length may come before the step ends.
    return times_all ? 2 * waits_ + 64 : first_waits;
  }

  void set_step_time(std::chrono::nanoseconds time) { step_time_ = time; }

 private:
  /// Enough for a verdict on a short job.
  static constexpr int64_t first_steps = 7;
  /// A rank that has loaded or saved is late for the first collective that follows.
  static constexpr int64_t first_waits = 1;
  /// So many are timed on every step. Of more, a sample times at most this mean a step.
  static constexpr int64_t few_waits = 6;
  static constexpr int64_t mean_sampled_waits = 3;
  /// Timing a wait takes up to 40 microseconds, on caches that the model has just emptied.
  static constexpr std::chrono::milliseconds step_time_per_wait{100};

  int64_t waits_ = 0;
  int64_t steps_ = 0;
  std::chrono::nanoseconds step_time_{};
};

}  // namespace profrun::agent
