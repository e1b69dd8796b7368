#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <utility>

#include "protocol/sampling.hpp"

namespace profrun::agent {

/// Says how many of a step's waits for other ranks are timed on the GPU. Each takes two events, and
/// FSDP may wait hundreds of times a step. So beyond a few, all are timed only on a sample of the
/// steps, which is the same on every rank or nested within the others'.
class WaitBudget {
 public:
  /// Also notes a refusal, since the step then has a wait that is not timed.
  bool may_time() {
    has_missed_ = has_missed_ || timed_ >= allowed_;
    return timed_ < allowed_;
  }
  void spend() { ++timed_; }

  /// Sets the budget for `next_step`. Gives whether the step that is ending missed a wait.
  bool end_step(int64_t next_step) {
    waits_ = has_missed_ ? std::max(waits_, timed_) : timed_;
    timed_ = 0;
    const int64_t affordable = std::max<int64_t>(
        waits_ > few_waits ? mean_sampled_waits : few_waits, step_time_ / step_time_per_wait);
    unsigned halvings = 0;
    while (waits_ > affordable << halvings) ++halvings;
    const bool times_all =
        ++steps_ < first_steps || protocol::is_sampled(static_cast<uint64_t>(next_step), halvings);
    // Finite, since an evaluation of any length may come before the step ends.
    allowed_ = times_all ? 2 * waits_ + 64 : first_waits;
    return std::exchange(has_missed_, false);
  }

  void set_step_time(std::chrono::nanoseconds time) { step_time_ = time; }

 private:
  /// Enough for a verdict on a short job.
  static constexpr int64_t first_steps = 7;
  /// A rank that has loaded or saved is late for the first collective that follows.
  static constexpr int64_t first_waits = 1;
  /// Up to `few_waits` are timed on every step. With more, the sample is thinned until at most
  /// `mean_sampled_waits` are timed in the mean step.
  static constexpr int64_t few_waits = 6;
  static constexpr int64_t mean_sampled_waits = 3;
  /// Timing a wait takes up to 40 microseconds, on caches that the model has just emptied.
  static constexpr std::chrono::milliseconds step_time_per_wait{100};

  int64_t allowed_ = 4096;
  int64_t timed_ = 0;
  bool has_missed_ = false;
  int64_t waits_ = 0;  ///< How many a step has, as far as is known.
  int64_t steps_ = 0;
  std::chrono::nanoseconds step_time_{};
};

}  // namespace profrun::agent
