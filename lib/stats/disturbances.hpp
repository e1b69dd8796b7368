#pragma once

#include <map>
#include <string>

#include "stats/step_record.hpp"

namespace profrun::stats {

/// What one rank does to the training steps of all ranks: it captures, or evaluates alone.
class Disturbances {
 public:
  /// A window disturbs the steps from `first` through `last` of the same lap. Replaces what was
  /// set for that window before.
  void set(const std::string& window, const StepId& first, int64_t last);
  void erase(const std::string& window);

  [[nodiscard]] bool cover(const StepId& step) const;
  [[nodiscard]] bool any_before(const StepId& step) const;
  /// Whether any step from `first` through `last` is disturbed, in any lap.
  [[nodiscard]] bool any_within(int64_t first, int64_t last) const;

  /// A rank has evaluated for this long, just before the step with this key.
  void add_evaluation(uint64_t key, Seconds time);
  /// The step without the time that it waited for another rank's evaluation.
  [[nodiscard]] StepRecord without_evaluation(StepRecord record) const;

 private:
  void merge();

  std::map<uint64_t, float> evaluations_;  ///< Seconds by step key, for recent steps only.
  std::map<std::string, std::pair<StepId, int64_t>> windows_;
  std::map<StepId, StepId> merged_;  ///< The last step of each disturbed stretch, by its first.
};

}  // namespace profrun::stats
