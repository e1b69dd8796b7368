#pragma once

#include <algorithm>
#include <vector>

#include "steps/decision.hpp"

namespace profrun::steps {

/// The program's optimizers, and which of them have updated in the step under way.
class Optimizers {
 public:
  void on_built(Id optimizer) {
    insert(living_, optimizer);
    last_of_round_ = Id::none;
  }
  void on_gone(Id optimizer) { std::erase(living_, optimizer); }
  /// An optimizer has run inside the update of another, which wraps it.
  void on_inner_update(Id optimizer) { insert(covered_, optimizer); }
  void on_update(Id optimizer) {
    insert(covered_, optimizer);
    insert(updated_, optimizer);
    latest_ = optimizer;
    ++updates_;
  }
  /// An optimizer is about to update again, so the latest one is the last of a round.
  void on_new_round() { last_of_round_ = latest_; }
  void forget_step() {
    updated_.clear();
    covered_.clear();
    updates_ = 0;
  }

  [[nodiscard]] bool exist() const { return !living_.empty(); }
  [[nodiscard]] int64_t updates() const { return updates_; }
  [[nodiscard]] bool has_updated(Id optimizer) const {
    return std::ranges::binary_search(updated_, optimizer);
  }
  [[nodiscard]] bool have_several_updated() const { return updated_.size() > 1; }
  [[nodiscard]] bool knows_last_of_round() const { return last_of_round_ != Id::none; }
  /// Whether every optimizer that takes part in a step has updated.
  [[nodiscard]] bool is_round_complete() const {
    if (updates_ == 0) return false;
    return knows_last_of_round() ? latest_ == last_of_round_
                                 : std::ranges::includes(covered_, living_);
  }

 private:
  /// Sorted vectors, which allocate nothing in a steady step.
  using Ids = std::vector<Id>;
  static void insert(Ids& ids, Id id) {
    const auto place = std::ranges::lower_bound(ids, id);
    if (place == ids.end() || *place != id) ids.insert(place, id);
  }

  Ids living_;
  Ids updated_;
  Ids covered_;  ///< Those that have updated, and those that they wrap.
  Id latest_ = Id::none;
  Id last_of_round_ = Id::none;
  int64_t updates_ = 0;
};

}  // namespace profrun::steps
