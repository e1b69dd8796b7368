#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

namespace profrun::launch {

/// Decides how long the sampler pauses between its rounds. Knows no clock.
///
/// Unless the user chose a rate, start-up and training each have a budget of CPU time, which is
/// 0.4% of a core for each rank. A short job needs many samples in its few seconds, so the budget
/// of the first 10 s comes early: half of it within 2.5 s. The rate then falls to make up for that.
class SamplingPace {
 public:
  using Seconds = std::chrono::duration<double>;

  /// With a `rate` of 0 the rounds take no samples, and only read memory.
  explicit SamplingPace(std::optional<double> rate) : rate_(rate) {}

  /// At the job's first step.
  void begin_training();
  /// A round took `cost` of CPU time for that many ranks, `elapsed` after the round before it.
  void count_round(Seconds elapsed, Seconds cost, size_t ranks);
  [[nodiscard]] Seconds pause() const;

 private:
  [[nodiscard]] Seconds wanted_pause() const;
  [[nodiscard]] Seconds affordable_pause() const;
  /// What the budget grows by within the next `time`.
  [[nodiscard]] Seconds budget_of_next(Seconds time) const;

  std::optional<double> rate_;
  bool is_training_ = false;
  size_t ranks_ = 1;
  Seconds usual_cost_{};  ///< A moving average over the rounds.
  /// These two count from the launcher's start, and anew from the first step.
  Seconds age_{};
  Seconds unspent_{};
};

}  // namespace profrun::launch
