#include "launch/orders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "window/window.hpp"

namespace profrun::launch {
namespace {

using protocol::Order;
using protocol::RankSet;

std::string describe(const Order& order) {
  const int64_t start = order.start.value_or(0);
  const std::string steps = !order.end ? fmt::format("from step {} until stopped", start)
                            : *order.end == start + 1
                                ? fmt::format("step {}", start)
                                : fmt::format("steps {}-{}", start, *order.end - 1);
  return fmt::format("{} on {}", steps, order.ranks.phrase());
}

bool intersect(const RankSet& one, const RankSet& other) {
  const std::vector<int> listed = one.listed();
  return listed.empty() ||
         std::ranges::any_of(listed, [&](int rank) { return other.contains(rank); });
}

}  // namespace

bool Orders::is_pending(const Order& order) const {
  // Once a rank has finished the first step, its window is in the run.
  return std::ranges::none_of(run_.ranks, [&](const auto& rank) {
    const run::StageStats* fit = rank.second.stage(protocol::Stage::fit);
    return order.ranks.contains(rank.first) && fit != nullptr && fit->last_step >= order.start;
  });
}

bool Orders::is_busy(const RankSet& ranks) const {
  const auto is_capturing = [&](const auto& entry) {
    const auto& [number, rank] = entry;
    const auto stopped = stopped_windows_.find(number);
    const size_t covered = stopped != stopped_windows_.end() ? stopped->second : 0;
    return ranks.contains(number) && rank.windows.size() > covered &&
           rank.windows.back().is_open() && !rank.windows.back().abandoned;
  };
  return std::ranges::any_of(run_.ranks, is_capturing) ||
         std::ranges::any_of(starts_, [&](const Order& order) {
           return is_pending(order) && intersect(order.ranks, ranks);
         });
}

Orders::Outcome Orders::start(const Request& request) {
  const protocol::Settings& settings = run_.header.settings;
  const RankSet ranks = request.ranks ? RankSet::parse(*request.ranks) : settings.ranks;
  std::erase_if(starts_, [&](const Order& order) { return !is_pending(order); });
  if (is_busy(ranks))
    return {std::nullopt, "start was ignored: a window is already open or pending"};

  const int64_t delay = request.delay_iterations.value_or(settings.delay_iterations);
  auto max_steps = request.max_iterations ? request.max_iterations : settings.max_iterations;
  if (max_steps == 0) max_steps.reset();
  const Order order = page_.publish([&](int64_t next_step) {
    // The next step is the first "next".
    const window::Plan plan =
        window::on_demand(next_step, std::max<int64_t>(delay - 1, 0), max_steps);
    return Order{plan.start, plan.end, ranks};
  });
  starts_.push_back(order);
  const bool is_known =
      run_.ranks.empty() ||
      std::ranges::any_of(run_.ranks, [&](const auto& rank) { return ranks.contains(rank.first); });
  return {order, "capturing " + describe(order) +
                     (is_known ? "" : ", though no such rank has appeared here")};
}

Orders::Outcome Orders::stop(const RankSet& ranks) {
  if (!is_busy(ranks)) return {std::nullopt, "stop was ignored: no window is open or pending"};
  const Order order =
      page_.publish([&](int64_t next_step) { return Order{std::nullopt, next_step, ranks}; });
  bool cancelled = false;
  std::erase_if(starts_, [&](const Order& start) {
    if (!intersect(start.ranks, ranks)) return false;
    cancelled = cancelled || start.start >= order.end;
    return true;
  });
  for (const auto& [number, rank] : run_.ranks) {
    if (ranks.contains(number)) stopped_windows_[number] = rank.windows.size();
  }
  return {order, cancelled ? "the pending window was cancelled"
                           : fmt::format("capture ends before step {}", order.end.value_or(0))};
}

void Orders::on_pipe_step(int64_t step, bool started_over) {
  if (started_over) page_.rewind();
  page_.advance(step);
}

std::optional<Request> Orders::overtaken_by(int64_t step) {
  const int64_t before = std::exchange(furthest_, std::max(furthest_, step));
  const auto order = std::ranges::find_if(starts_, [&](const Order& each) {
    return each.start > before && each.end && each.end <= step;
  });
  if (order == starts_.end()) return std::nullopt;
  Request request{.ranks = order->ranks.text(),
                  .delay_iterations = 0,
                  .max_iterations = order->end.value_or(0) - order->start.value_or(0)};
  starts_.erase(order);
  return request;
}

std::string Orders::pending_text() const {
  std::string text;
  for (const Order& order : starts_) {
    if (is_pending(order)) text += "pending: " + describe(order) + "\n";
  }
  return text;
}

}  // namespace profrun::launch
