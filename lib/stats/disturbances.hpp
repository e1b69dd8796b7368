#pragma once

#include <map>
#include <optional>
#include <string>

#include "stats/step_record.hpp"

namespace profrun::stats {

/// The furthest of the steps that have been classified for good. News of a disturbance up to there
/// comes too late.
struct Horizon {
  std::optional<StepId> id;
  std::optional<uint64_t> key;

  void extend(const Horizon& other) {
    id = std::max(id, other.id);
    key = std::max(key, other.key);
  }
  [[nodiscard]] bool reaches_evaluation(uint64_t evaluation_key) const {
    return key && evaluation_key <= *key + 1;
  }
  PROFRUN_FIELDS(id, key)
};

/// What one rank does to the training steps of all ranks: it captures, or evaluates alone.
class Disturbances {
 public:
  /// A window disturbs the steps from `first` through `last` of the same lap. Replaces what was
  /// set for that window before.
  void set(const std::string& window, const StepId& first, int64_t last);
  void erase(const std::string& window);
  /// As set(), for a window that another launcher has told of.
  void add_peers_window(const StepId& first, int64_t last);
  /// Adds the other's evaluations, and its own windows as a peer's.
  void add_peer(const Disturbances& other);
  /// Whether any step up to `horizon` would be classified otherwise by what the whole job knows.
  [[nodiscard]] bool differs_from(const Disturbances& job, const Horizon& horizon) const;
  /// Whether `job` has a window that this launcher's own do not cover.
  [[nodiscard]] bool lacks_windows_of(const Disturbances& job) const;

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
  PROFRUN_FIELDS(evaluations_, windows_, merged_)
};

}  // namespace profrun::stats
