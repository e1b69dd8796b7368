#pragma once

#include <optional>
#include <string>
#include <vector>

#include "steps/decision.hpp"

namespace profrun::steps {

/// Names the automatic metrics: `lr` and `loss` for the first optimizer to update, `lr_1` and
/// `loss_1` for the next that has a loss of its own, and so on. An optimizer that replaces another
/// keeps its names.
class MetricNames {
 public:
  struct Names {
    std::string rate;
    std::string loss;
  };

  /// Whether assign() must come before of(), which is rare.
  [[nodiscard]] bool needs_names(Id optimizer, bool has_loss) const;
  /// `may_begin_trial` is as in Boundaries.
  void assign(Id optimizer, bool has_loss, bool may_begin_trial);
  /// None for an optimizer that has no metrics.
  [[nodiscard]] std::optional<Names> of(Id optimizer) const;

  /// The new optimizer may replace any other.
  void on_optimizer_built(bool has_new_model);
  void on_optimizer_gone(Id optimizer);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Names names;
    Id optimizer = Id::none;  ///< None once it is gone.
    Id replaced = Id::none;   ///< The one that had the names before.
    bool is_in_use = false;   ///< Its optimizer has updated since any was last built.
  };

  std::vector<Entry> entries_;
  bool has_new_model_ = false;  ///< Of the optimizer that was built last.
};

}  // namespace profrun::steps
