#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>

#include "stats/distribution.hpp"
#include "stats/steady_steps.hpp"

namespace profrun::stats {

/// The steps during which some rank was capturing, or opening or closing a window, and those
/// before which one evaluated.
class Disturbances {
 public:
  /// From `first` through the step `last` of its lap. Replaces what was said of the same window.
  void set(const std::string& window, const StepId& first, int64_t last);
  void erase(const std::string& window);

  [[nodiscard]] bool cover(const StepId& step) const;
  [[nodiscard]] bool any_before(const StepId& step) const;
  /// Whether any step from `first` through `last` is disturbed, in any lap.
  [[nodiscard]] bool any_within(int64_t first, int64_t last) const;

  /// A rank has evaluated for this long, just before the step with this key.
  void add_evaluation(uint64_t key, Seconds time);
  /// The step, less what it waited for a rank that evaluated while its own did not.
  [[nodiscard]] StepRecord without_evaluation(StepRecord sample) const;

 private:
  void merge();

  std::map<uint64_t, float> evaluations_;  ///< The latest only.
  std::map<std::string, std::pair<StepId, int64_t>> windows_;
  std::map<StepId, StepId> merged_;  ///< The last step of each stretch, by its first.
};

/// One stage's step times on one rank, with the steady state apart from the rest.
class StepTimes {
 public:
  struct Split {
    Distribution steady;
    Distribution others;
    Tally first;      ///< The first step of each attempt.
    Tally capturing;  ///< Other steps that a window disturbed.
    Tally later;      ///< The part of `steady` that came after a window.

    /// The steady state, or all steps if there is none.
    [[nodiscard]] const Distribution& typical() const {
      return steady.tally().count > 0 ? steady : others;
    }
    [[nodiscard]] Seconds total() const { return steady.tally().total + others.tally().total; }
  };

  void add(const StepRecord& sample, const Disturbances& disturbances);
  [[nodiscard]] Split split(const Disturbances& disturbances) const;
  [[nodiscard]] SteadySteps steady_steps(const Disturbances& disturbances) const;

 private:
  /// Not yet sorted, because word of another rank's window may still be on its way.
  std::deque<StepRecord> recent_;
  Split settled_;
  SteadySteps settled_steady_;
};

}  // namespace profrun::stats
