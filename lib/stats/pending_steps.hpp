#pragma once

#include <map>
#include <optional>
#include <utility>

#include "stats/step_record.hpp"

namespace profrun::stats {

/// A step whose metrics or time are still on the GPU. They follow under the step's ticket.
struct PendingStep {
  StepId id;
  int64_t pass = 0;  ///< `pass` and `position` are as in FoldedStep.
  int64_t position = 0;
  int64_t metrics = 0;                    ///< How many are yet to come.
  std::optional<StepRecord> host_record;  ///< None unless the GPU's time is yet to come.
  bool is_steady = false;                 ///< As far as was known when the step arrived.
};

/// The pending steps of one rank's current attempt.
class PendingSteps {
 public:
  /// Returns the step that this one displaces, if any: its values will never be matched.
  std::optional<PendingStep> add(int64_t ticket, const PendingStep& step);
  /// Each returns the step as it was before the call, if it awaited such a value.
  std::optional<PendingStep> take_metric(int64_t ticket);
  std::optional<PendingStep> take_time(int64_t ticket);
  std::map<int64_t, PendingStep> take_all() { return std::exchange(by_ticket_, {}); }
  void forget(protocol::Stage stage);

 private:
  std::map<int64_t, PendingStep> by_ticket_;
};

}  // namespace profrun::stats
