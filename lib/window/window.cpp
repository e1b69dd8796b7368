#include "window/window.hpp"

#include <algorithm>

namespace profrun::window {

const Plan* Window::due(Step step) const {
  const auto covers = [&](const Plan& plan) { return plan.start <= step && !plan.ends_by(step); };
  if (const auto plan = std::ranges::find_if(requested_, covers); plan != requested_.end()) {
    return &*plan;
  }
  return scheduled_ && covers(*scheduled_) ? &*scheduled_ : nullptr;
}

bool Window::has_edge_before(Step step) const {
  if (!open_) return due(step) != nullptr;
  const bool started_over = step < last_captured_.value_or(open_->start);
  return open_->ends_by(step) || started_over;
}

Edge Window::before_step(Step step) {
  if (!has_edge_before(step)) return Edge::none;
  if (open_) return close();
  const Plan* plan = due(step);
  open_ = *plan;
  if (scheduled_ && plan == &*scheduled_) scheduled_.reset();
  std::erase_if(requested_, [&](const Plan& other) { return other.start <= step; });
  return Edge::open;
}

Edge Window::after_step(Step step) {
  std::erase_if(requested_, [&](const Plan& plan) { return plan.ends_by(step + 1); });
  if (!open_) return Edge::none;
  last_captured_ = step;
  return open_->ends_by(step + 1) ? close() : Edge::none;
}

void Window::stop_at(Step step) {
  const auto cut = [&](Plan& plan) { plan.end = std::min(plan.end.value_or(step), step); };
  if (open_) cut(*open_);
  std::ranges::for_each(requested_, cut);
  std::erase_if(requested_, [](const Plan& plan) { return plan.ends_by(plan.start); });
}

Edge Window::stop() {
  requested_.clear();
  return open_ ? close() : Edge::none;
}

Edge Window::close() {
  open_.reset();
  last_captured_.reset();
  return Edge::close;
}

Plan on_demand(Step first, Step delay, std::optional<Step> max_steps) {
  Plan plan{first + delay, std::nullopt};
  if (max_steps) plan.end = plan.start + *max_steps;
  return plan;
}

}  // namespace profrun::window
