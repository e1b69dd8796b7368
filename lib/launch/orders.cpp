#include "launch/orders.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "sys/text.hpp"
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
  return fmt::format("{} on {}", steps, sys::shortened(order.ranks.phrase(), 200));
}

bool intersect(const RankSet& one, const RankSet& other) {
  const std::vector<int> listed = one.listed();
  return listed.empty() ||
         std::ranges::any_of(listed, [&](int rank) { return other.contains(rank); });
}

}  // namespace

bool Orders::is_busy(const RankSet& ranks) const {
  const auto is_capturing = [&](const auto& entry) {
    const auto& [number, rank] = entry;
    const auto stopped = stopped_windows_.find(number);
    const size_t covered = stopped != stopped_windows_.end() ? stopped->second : 0;
    return ranks.contains(number) && rank.windows.size() > covered &&
           rank.windows.back().is_open() && !rank.windows.back().abandoned;
  };
  return std::ranges::any_of(run_.ranks, is_capturing) ||
         std::ranges::any_of(
             pending_, [&](const Pending& each) { return intersect(each.order.ranks, ranks); });
}

Orders::Outcome Orders::start(const Request& request, AtOnce at_once) {
  const protocol::Settings& settings = run_.header.settings;
  const RankSet ranks = request.ranks ? RankSet::parse(*request.ranks) : settings.ranks;
  if (is_busy(ranks)) return {std::nullopt, std::string(start_ignored)};

  const int64_t delay = request.delay_iterations.value_or(settings.delay_iterations);
  auto max_steps = request.max_iterations ? request.max_iterations : settings.max_iterations;
  if (max_steps == 0) max_steps.reset();
  // Delays of 0 and of 1 both mean the next step.
  return publish_start(ranks, std::max<int64_t>(delay - 1, 0), max_steps,
                       run_.has_training_steps() ? AtOnce::none : at_once,
                       request.at_step.value_or(0));
}

Orders::Outcome Orders::publish_start(const RankSet& ranks, int64_t skipped,
                                      std::optional<int64_t> max_steps, AtOnce at_once,
                                      int64_t earliest) {
  int64_t reached = 0;
  const Order order = page_.publish(
      [&](int64_t next_step) {
        reached = next_step;
        const window::Plan plan =
            window::on_demand(next_step, std::max(skipped, earliest - next_step), max_steps);
        return Order{plan.start, plan.end, ranks, at_once};
      },
      run_.header.settings.ranks);
  pending_.push_back({order, reached});
  const bool is_known = run_.ranks.empty() || has_any_of(ranks);
  return {order, fmt::format("capturing {}{}", describe(order), is_known ? "" : no_such_rank)};
}

bool Orders::has_any_of(const RankSet& ranks) const {
  return std::ranges::any_of(run_.ranks,
                             [&](const auto& rank) { return ranks.contains(rank.first); });
}

void Orders::watch_rate(StepRate::Time now) {
  if (run_.has_training_steps()) rate_.add(now, page_.next_step());
}

bool Orders::has_open_window_outside_steps() const {
  return std::ranges::any_of(run_.ranks, [](const auto& rank) {
    return std::ranges::any_of(rank.second.windows, [](const stats::Window& window) {
      return window.is_outside_steps() && window.is_open() && !window.abandoned;
    });
  });
}

bool Orders::awaits_listeners() const {
  const auto is_at_once = [](const Pending& each) { return each.order.at_once != AtOnce::none; };
  return (!run_.has_training_steps() && std::ranges::any_of(pending_, is_at_once)) ||
         has_open_window_outside_steps();
}

Orders::Outcome Orders::stop(const RankSet& ranks, std::optional<int64_t> at_step) {
  return publish_stop(ranks, at_step.value_or(0));
}

Orders::Outcome Orders::stop_at_deadline(const RankSet& ranks) {
  const bool keeps_step = run_.has_training_steps() && !pending_.empty();
  return publish_stop(ranks, keeps_step ? pending_.back().order.start.value_or(0) + 1 : 0);
}

Orders::Outcome Orders::publish_stop(const RankSet& ranks, int64_t earliest_end) {
  if (!is_busy(ranks)) return {std::nullopt, std::string(stop_ignored)};
  const bool ends_now = has_open_window_outside_steps();
  const AtOnce at_once = awaits_listeners() ? AtOnce::all : AtOnce::none;
  const Order order = page_.publish(
      [&](int64_t next_step) {
        return Order{std::nullopt, std::max(next_step, earliest_end), ranks, at_once};
      },
      run_.header.settings.ranks);
  bool cancelled = false;
  std::erase_if(pending_, [&](const Pending& each) {
    if (!intersect(each.order.ranks, ranks)) return false;
    cancelled = cancelled || each.order.start >= order.end;
    return true;
  });
  for (const auto& [number, rank] : run_.ranks) {
    if (ranks.contains(number)) forget_open_window(number);
  }
  if (ends_now) return {order, "capture ends now"};
  return {order, cancelled ? "the pending window was cancelled"
                           : fmt::format("capture ends before step {}", order.end.value_or(0))};
}

void Orders::forget_open_window(int rank) {
  if (run_.ranks.contains(rank)) stopped_windows_[rank] = run_.ranks.at(rank).windows.size();
}

void Orders::on_step(const stats::FoldedStep& step) {
  if (step.event.stage != protocol::Stage::fit || (!step.event.agent && has_agents_)) return;
  // A rank without an agent cannot write its own step into the control page.
  if (!step.event.agent) page_.move_to(step.number, {.rank = step.rank});
  has_new_steps_ = true;
  if (step.is_first) rate_.forget();
  for (Pending& each : pending_) {
    // Only an agent's steps overtake: those on the pipe may count in strides longer than a window.
    each.is_overtaken =
        each.is_overtaken || (step.event.agent && each.order.ranks.contains(step.rank) &&
                              each.order.end && *each.order.end <= step.number);
  }
  std::erase_if(pending_, [&](const Pending& each) {
    if (each.is_overtaken || each.order.start > step.number) return false;
    // A window that is for other nodes' ranks is pending here until its step has come.
    return each.order.ranks.contains(step.rank) ||
           (run_.header.launchers > 1 && !has_any_of(each.order.ranks));
  });
}

void Orders::on_profile(std::optional<int> rank, bool start) {
  // Until the first step, an agent may yet appear.
  if (!has_agents_ && run_.has_steps()) return;
  const RankSet ranks = rank ? RankSet::of({*rank}) : run_.header.settings.ranks;
  const Outcome outcome = start ? Orders::start({.ranks = ranks.text()}) : stop(ranks);
  if (!outcome.order && has_agents_) say_("a profile " + outcome.message);
}

void Orders::on_slow(const stats::SlowSpell& spell) {
  const std::string outcome =
      has_agents_ ? start({.delay_iterations = 0, .max_iterations = spell.window_steps}).message
                  : "capturing the next " + sys::counted(spell.window_steps, "step");
  say_(describe_spell_(spell) + "; " + outcome);
}

void Orders::on_attempt_end(int rank, pid_t pid) {
  page_.leave(pid);
  forget_open_window(rank);
}

std::vector<Orders::Outcome> Orders::follow_job() {
  if (!std::exchange(has_new_steps_, false) || pending_.empty()) return {};
  const int64_t next_step = page_.next_step();
  // Between two attempts, no rank has a step in the control page.
  if (next_step == 0) return {};
  std::vector<Outcome> outcomes;
  for (Pending& each : std::exchange(pending_, {})) {
    if (!each.is_overtaken && next_step >= each.reached) {
      each.reached = next_step;
      pending_.push_back(std::move(each));
      continue;
    }
    const Order& old = each.order;
    const int64_t start = old.start.value_or(0);
    const auto length = old.end ? std::optional(*old.end - start) : std::nullopt;
    if (each.is_overtaken) {
      outcomes.push_back(publish_start(old.ranks, 0, length));
      outcomes.back().message.insert(0, "the job resumed beyond the pending window; ");
      continue;
    }
    const auto cancel = [&](int64_t) { return Order{std::nullopt, start, old.ranks}; };
    outcomes.push_back({page_.publish(cancel, run_.header.settings.ranks), ""});
    outcomes.push_back(
        publish_start(old.ranks, std::max<int64_t>(start - each.reached, 0), length));
    outcomes.back().message.insert(0, "the job's steps went back while a window was pending; ");
  }
  return outcomes;
}

std::string Orders::pending_text() const {
  std::string text;
  for (const Pending& each : pending_) {
    // An order that has opened a window outside steps is kept only in case steps begin later.
    if (each.order.at_once != Order::AtOnce::none && has_open_window_outside_steps()) continue;
    text += "pending: " + describe(each.order) + "\n";
  }
  return text;
}

}  // namespace profrun::launch
