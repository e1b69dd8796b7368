#pragma once

#include "steps/optimizers.hpp"

namespace profrun::steps {

/// Decides where a plain loop's laps begin: at a step in which only new optimizers have updated.
/// Steps and epochs count from 0 again if they train a new model.
class Laps {
 public:
  /// `steps` have ended so far.
  void on_optimizer_built(Id optimizer, bool has_new_model, int64_t steps);
  void on_optimizer_gone(Id optimizer);
  [[nodiscard]] bool is_new(Id optimizer) const {
    return std::ranges::count(fresh_, optimizer) > 0;
  }
  /// Just before a step ends. Brings `epoch` up to date.
  void before_step_end(const Optimizers& optimizers, int64_t& epoch, Decision& out);

 private:
  std::vector<Id> fresh_;    ///< Built since the lap's first step.
  std::vector<Id> current_;  ///< Those of the lap under way.
  std::vector<Id> former_;   ///< Those of the lap before, which may only have been interrupted.
  bool has_new_model_ = false;
  /// A former optimizer has come back, so new ones serve inner loops, such as a probe's.
  bool has_inner_loops_ = false;
  int64_t built_at_ = 0;
  int64_t epoch_ = 0;  ///< Of the latest step.
  int64_t former_epoch_ = 0;
};

}  // namespace profrun::steps
