#include "steps/laps.hpp"

#include <utility>

namespace profrun::steps {

void Laps::on_optimizer_built(Id optimizer, bool has_new_model, int64_t steps) {
  // One that is made anew for nearly every step is a part of the step.
  constexpr int64_t min_lap = 3;
  const int64_t since = steps - std::exchange(built_at_, steps);
  if (since > 0) {
    current_.insert(current_.end(), fresh_.begin(), fresh_.end());
    fresh_.clear();
  }
  if (fresh_.empty() && since < min_lap) return current_.push_back(optimizer);
  has_new_model_ = has_new_model && (fresh_.empty() || has_new_model_);
  fresh_.push_back(optimizer);
}

void Laps::on_optimizer_gone(Id optimizer) {
  for (std::vector<Id>* ids : {&fresh_, &current_, &former_}) std::erase(*ids, optimizer);
}

void Laps::before_step_end(const Optimizers& optimizers, int64_t& epoch, Decision& out) {
  const auto has_updated = [&](const std::vector<Id>& ids) {
    return std::ranges::any_of(ids, [&](Id id) { return optimizers.has_updated(id); });
  };
  using enum Action::Kind;
  if (has_updated(former_)) {
    has_inner_loops_ = true;
    current_ = std::exchange(former_, {});
    out.add(resume_lap);
    out.add(set_progress, epoch = former_epoch_ + (epoch > epoch_ ? 1 : 0), -1);
  } else if (has_updated(fresh_)) {
    if (!has_inner_loops_ && !has_updated(current_)) {
      former_ = std::exchange(current_, {});
      former_epoch_ = epoch_;
      out.add(has_new_model_ ? begin_lap : split_lap);
      if (has_new_model_) out.add(set_progress, epoch = 0, -1);
    }
    current_.insert(current_.end(), fresh_.begin(), fresh_.end());
    fresh_.clear();
  }
  epoch_ = epoch;
}

}  // namespace profrun::steps
