#pragma once

#include <optional>
#include <string>
#include <vector>

#include "steps/decision.hpp"

namespace profrun::steps {

/// What an optimizer trains.
struct Model {
  std::vector<Id> parameters;
  int64_t hash_of_shapes = 0;
};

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
  [[nodiscard]] bool needs_model(Id optimizer, bool has_loss) const;
  void assign(Id optimizer, Model model, bool has_loss);
  /// None for an optimizer that has no metrics.
  [[nodiscard]] std::optional<Names> of(Id optimizer) const;

  /// The new optimizer may replace any other.
  void on_optimizer_built();
  void on_optimizer_gone(Id optimizer);
  void clear() { entries_.clear(); }

 private:
  struct Entry {
    Names names;
    Id optimizer = Id::none;  ///< None once it is gone.
    Model model;
    bool is_in_use = false;  ///< Its optimizer has updated since any was last built.
  };

  std::vector<Entry> entries_;
};

}  // namespace profrun::steps
