#include "launch/windows/scheduler.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/wording.hpp"
#include "report/warnings.hpp"
#include "sys/text.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using protocol::Order;
using protocol::RankSet;
using AtOnce = Order::AtOnce;

/// Each launcher looks at the board once a second.
constexpr auto time_to_reach_all_launchers = 2s;
/// The first start of a profiler can take this long.
constexpr auto longest_opening = 30s;
constexpr const char* scheduled_subject = "--start";
constexpr std::string_view slow_subject = "--capture-slow";

bool intersect(const RankSet& one, const RankSet& other) {
  const std::vector<int> listed = one.listed();
  return listed.empty() ||
         std::ranges::any_of(listed, [&](int rank) { return other.contains(rank); });
}

}  // namespace

std::string order_text(const Order& order) {
  const int64_t start = order.start.value_or(0);
  const std::string steps = !order.end ? fmt::format("from step {} until stopped", start)
                            : *order.end == start + 1
                                ? fmt::format("step {}", start)
                                : fmt::format("steps {}-{}", start, *order.end - 1);
  return fmt::format("{} on {}", steps, sys::shortened(order.ranks.phrase(), 200));
}

bool Scheduler::is_busy(const RankSet& ranks) const {
  const auto is_capturing = [&](const auto& entry) {
    const auto& [number, rank] = entry;
    const auto stopped = stopped_windows_.find(number);
    const size_t covered = stopped != stopped_windows_.end() ? stopped->second : 0;
    return ranks.contains(number) && rank.windows.size() > covered &&
           rank.windows.back().is_capturing();
  };
  return std::ranges::any_of(run_.ranks, is_capturing) ||
         std::ranges::any_of(ordered_, [&](const Ordered& each) {
           return each.is_pending && intersect(each.order.ranks, ranks);
         });
}

Order Scheduler::publish(const std::function<Order(int64_t)>& make) {
  Order order = page_.publish(make, run_.header.settings.ranks);
  order.id = ++last_id_;
  return unjournaled_.emplace_back(std::move(order));
}

const Scheduler::Ordered& Scheduler::place(const WindowRequest& request, AtOnce at_once) {
  const WindowEdge& from = request.from;
  const WindowEdge& until = request.until;
  Ordered ordered{.until = until};
  ordered.order = publish([&](int64_t next_step) {
    ordered.reached = next_step;
    const int64_t start =
        std::max(next_step, from.step.value_or(0) + (from.is_relative ? next_step : 0));
    return Order{start, until.step ? std::optional(start + *until.step) : std::nullopt,
                 request.ranks, at_once};
  });
  if (until.time) {
    ordered.length = until.is_relative ? *until.time : *until.time - now();
    ordered.deadline = now() + ordered.length;
  }
  for (const auto& [number, rank] : run_.ranks)
    ordered.earlier_windows[number] = rank.windows.size();
  return ordered_.emplace_back(std::move(ordered));
}

WindowOutcome Scheduler::start(const WindowRequest& request) {
  if (is_busy(request.ranks)) return {.text = start_ignored};
  const bool counts_steps = request.from.step || request.until.step;
  const AtOnce at_once = run_.has_training_steps() || counts_steps ? AtOnce::none
                         : request.from.time || request.until.time ? AtOnce::all
                                                                   : AtOnce::unless_training;
  const Order order = place(request, at_once).order;
  has_listeners_ = at_once != AtOnce::none && handlers_.wake_listeners();
  WindowOutcome outcome{true, !run_.ranks.empty() && !has_any_of(order.ranks)};
  if (const auto& time = request.until.time; time && request.until.is_relative) {
    const bool can_open = run_.has_training_steps() || has_listeners_;
    outcome.text = fmt::format(
        "{} {} for {}{}", can_open ? "capturing" : "waiting to capture",
        sys::shortened(order.ranks.phrase(), 200), analysis::duration_text(time->count()),
        can_open ? "" : ": no process has had a step, or imported PyTorch or JAX");
  } else {
    outcome.text =
        fmt::format("capturing {}{}{}", order_text(order),
                    outcome.is_for_other_nodes ? ", though no such rank has appeared here" : "",
                    has_listeners_ ? "; a job without steps is captured from now on" : "");
  }
  return outcome;
}

WindowOutcome Scheduler::stop(const WindowRequest& request) {
  const RankSet& ranks = request.ranks;
  if (!is_busy(ranks)) return {.is_for_other_nodes = true, .text = stop_ignored};
  const bool ends_now = has_open_window_outside_steps();
  const AtOnce at_once = awaits_listeners() ? AtOnce::all : AtOnce::none;
  const Order order = publish([&](int64_t next_step) {
    return Order{std::nullopt, std::max(next_step, request.until.step.value_or(0)), ranks, at_once};
  });
  next_wake_ = {};
  bool cancelled = false;
  std::erase_if(ordered_, [&](const Ordered& each) {
    if (!intersect(each.order.ranks, ranks)) return false;
    cancelled = cancelled || (each.is_pending && each.order.start >= order.end);
    return true;
  });
  for (const auto& [number, rank] : run_.ranks) {
    if (ranks.contains(number)) forget_open_window(number);
  }
  return {.is_ordered = true,
          .text = ends_now    ? "capture ends now"
                  : cancelled ? "the pending window was cancelled"
                              : fmt::format("capture ends before step {}", order.end.value_or(0))};
}

Scheduler::Seconds Scheduler::lead() const {
  return run_.header.agrees_on_windows && run_.has_training_steps() ? time_to_reach_all_launchers
                                                                    : 0s;
}

void Scheduler::order_for_job(JobOrder order) {
  if (settled_subjects_.contains(order.subject) || proposals_.contains(order.subject)) return;
  if (lead() == 0s) return on_job_order(order);
  WindowEdge& edge = order.is_start ? order.window.from : order.window.until;
  edge = {.step = std::max(page_.next_step() + steps_in(lead(), rate_.peak()) + 1,
                           edge.step.value_or(0))};
  proposals_[order.subject] = {order, now() + lead()};
  handlers_.propose(order);
}

void Scheduler::on_job_order(const JobOrder& order) {
  if (!settled_subjects_.insert(order.subject).second) return;
  const WindowOutcome outcome = order.is_start ? start(order.window) : stop(order.window);
  if (!order.subject.starts_with(slow_subject)) return;
  slow_windows_.push_back(order.window.from.step.value_or(0));
  if (!outcome.is_for_other_nodes) handlers_.say("the job's steps are slow; " + outcome.text);
}

void Scheduler::on_profile(std::optional<int> rank, bool start) {
  // Until the first step, an agent may yet appear.
  if (!has_agents_ && run_.has_steps()) return;
  const protocol::Settings& settings = run_.header.settings;
  const RankSet ranks = rank ? RankSet::of({*rank}) : settings.ranks;
  const WindowOutcome outcome =
      start ? Scheduler::start(on_demand(ranks, std::max<int64_t>(settings.delay_iterations, 1),
                                         settings.max_iterations))
            : stop({ranks});
  if (outcome.is_ordered) unjournaled_.back().is_for_agents = true;
  if (!outcome.is_ordered && has_agents_) handlers_.say("a profile " + outcome.text);
}

void Scheduler::on_slow(const stats::SlowSpell& spell) {
  const WindowRequest request = on_demand(run_.header.settings.ranks, 0, spell.window_steps);
  if (run_.header.agrees_on_windows) {
    handlers_.say(report::spell_text(spell));
    // Another launcher may have seen the same spell sooner.
    const bool is_known = !slow_windows_.empty() &&
                          (is_busy(request.ranks) || std::abs(spell.last - slow_windows_.back()) <
                                                         stats::SlowTrigger::cool_down_steps);
    if (!is_known && slow_windows_.size() < stats::SlowTrigger::max_windows)
      order_for_job({fmt::format("{} {}", slow_subject, slow_windows_.size()), true, request});
    return;
  }
  const WindowOutcome outcome =
      has_agents_
          ? start(request)
          : WindowOutcome{.text = "capturing the next " + sys::counted(spell.window_steps, "step")};
  if (outcome.is_ordered) unjournaled_.back().is_for_agents = true;
  handlers_.say(report::spell_text(spell) + "; " + outcome.text);
}

void Scheduler::on_step(const stats::FoldedStep& step) {
  if (step.event.stage != protocol::Stage::fit || (!step.event.agent && has_agents_)) return;
  // A rank without an agent cannot write its own step into the control page.
  if (!step.event.agent) page_.move_to(step.number, {.rank = step.rank});
  has_new_steps_ = true;
  if (step.is_first) rate_.forget();
  for (Ordered& each : ordered_) {
    const bool is_meant = each.order.ranks.contains(step.rank);
    if (!each.is_pending) continue;
    // Only an agent's steps overtake: those on the pipe may count in strides longer than a window.
    each.is_overtaken |=
        step.event.agent && is_meant && each.order.end && *each.order.end <= step.number;
    // A window that is for other nodes' ranks is pending here until its step has come.
    if (!each.is_overtaken && each.order.start <= step.number)
      each.is_pending = !is_meant && (run_.header.launchers == 1 || has_any_of(each.order.ranks));
  }
}

void Scheduler::on_attempt_end(int rank, pid_t pid) {
  page_.leave(pid);
  forget_open_window(rank);
}

void Scheduler::tick() {
  if (run_.has_training_steps()) rate_.add(system_.now(), page_.next_step());
  std::erase_if(ordered_, [&](const Ordered& each) { return is_over(each); });
  if (std::exchange(has_new_steps_, false) && !ordered_.empty()) follow_steps();
  follow_clock();
  // Again and again, since a process may start late, or be unable to act just then.
  if (now() < next_wake_) return;
  next_wake_ = now() + 100ms;
  if (awaits_listeners()) has_listeners_ = handlers_.wake_listeners();
}

/// Orders a pending window again if the job's steps have gone back, or have jumped beyond it.
void Scheduler::follow_steps() {
  const int64_t next_step = page_.next_step();
  // Between two attempts, no rank has a step in the control page.
  if (next_step == 0) return;
  for (Ordered& each : std::exchange(ordered_, {})) {
    if (!each.is_pending || (!each.is_overtaken && next_step >= each.reached)) {
      each.reached = next_step;
      ordered_.push_back(std::move(each));
      continue;
    }
    const int64_t start = each.order.start.value_or(0);
    if (!each.is_overtaken)
      publish([&](int64_t) { return Order{std::nullopt, start, each.order.ranks}; });
    const WindowEdge from{.step = each.is_overtaken ? 0 : start - each.reached,
                          .is_relative = true};
    handlers_.say(
        fmt::format("{}; capturing {}",
                    each.is_overtaken ? "the job resumed beyond the pending window"
                                      : "the job's steps went back while a window was pending",
                    order_text(place({each.order.ranks, from, each.until}, AtOnce::none).order)));
  }
}

void Scheduler::follow_clock() {
  const protocol::Settings& settings = run_.header.settings;
  // While a window on demand is open, the scheduled one waits.
  if (settings.start_time && (now() + lead()).count() >= *settings.start_time &&
      !(settings.end_time && now().count() >= *settings.end_time) && !is_busy(settings.ranks)) {
    const WindowEdge until{.time = settings.end_time ? std::optional(Seconds(*settings.end_time))
                                                     : std::nullopt};
    order_for_job({scheduled_subject, true, {settings.ranks, {.time = now()}, until}});
  }
  if (const auto due = std::ranges::find_if(ordered_, [&](Ordered& each) { return is_due(each); });
      due != ordered_.end()) {
    // A window that has only begun keeps its first step.
    const int64_t start = due->order.start.value_or(0);
    const WindowEdge until{.step = run_.has_training_steps() ? start + 1 : 0};
    due->deadline.reset();
    const std::string subject = lead() > 0s ? fmt::format("end of {}", start)
                                            : fmt::format("end of order {}", due->order.id);
    order_for_job({subject, false, {.ranks = due->order.ranks, .until = until}});
  }
  // The board may have stalled.
  for (const auto& [subject, proposal] : proposals_) {
    if (now() > proposal.second) on_job_order(proposal.first);
  }
}

bool Scheduler::is_over(const Ordered& ordered) const {
  if (ordered.is_pending) return false;
  const std::vector<const stats::Window*> windows = windows_of(ordered);
  // A rank puts the opening off while it records a CUDA graph, and then still needs the deadline.
  if (windows.empty()) return !ordered.deadline || !has_any_of(ordered.order.ranks);
  return std::ranges::none_of(windows, &stats::Window::is_capturing);
}

bool Scheduler::is_due(Ordered& ordered) {
  if (!ordered.deadline) return false;
  const bool has_steps = run_.has_training_steps();
  const size_t opened = windows_of(ordered).size();
  // A duration counts from when the last process has opened its window.
  if (std::exchange(ordered.opened_windows, opened) < opened &&
      (ordered.until.is_relative || !has_steps))
    ordered.deadline = now() + ordered.length;
  // Its first step may come only after an evaluation.
  if (has_steps && opened == 0 && ordered.until.is_relative &&
      page_.next_step() <= ordered.order.start.value_or(0) + 1)
    return false;
  return now() + lead() >=
         *ordered.deadline + (!has_steps && opened == 0 && has_listeners_ ? longest_opening : 0s);
}

std::vector<const stats::Window*> Scheduler::windows_of(const Ordered& ordered) const {
  std::vector<const stats::Window*> windows;
  for (const auto& [number, rank] : run_.ranks) {
    const size_t index =
        ordered.earlier_windows.contains(number) ? ordered.earlier_windows.at(number) : 0;
    if (ordered.order.ranks.contains(number) && index < rank.windows.size())
      windows.push_back(&rank.windows[index]);
  }
  return windows;
}

bool Scheduler::has_any_of(const RankSet& ranks) const {
  return std::ranges::any_of(run_.ranks,
                             [&](const auto& rank) { return ranks.contains(rank.first); });
}

bool Scheduler::has_open_window_outside_steps() const {
  return std::ranges::any_of(run_.ranks, [](const auto& rank) {
    return std::ranges::any_of(rank.second.windows, [](const stats::Window& window) {
      return window.is_outside_steps() && window.is_capturing();
    });
  });
}

bool Scheduler::awaits_listeners() const {
  const auto is_at_once = [](const Ordered& each) { return each.order.at_once != AtOnce::none; };
  return (!run_.has_training_steps() && std::ranges::any_of(ordered_, is_at_once)) ||
         has_open_window_outside_steps();
}

void Scheduler::forget_open_window(int rank) {
  if (run_.ranks.contains(rank)) stopped_windows_[rank] = run_.ranks.at(rank).windows.size();
}

std::vector<Order> Scheduler::pending() const {
  std::vector<Order> orders;
  for (const Ordered& each : ordered_) {
    // An order that has opened a window outside steps is kept only in case steps begin later.
    if (each.is_pending && (each.order.at_once == AtOnce::none || !has_open_window_outside_steps()))
      orders.push_back(each.order);
  }
  return orders;
}

}  // namespace profrun::launch
