#include "launch/timed_windows.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "analysis/wording.hpp"
#include "sys/fd.hpp"
#include "sys/files.hpp"
#include "sys/text.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using protocol::RankSet;
using AtOnce = Orders::AtOnce;

TimedWindows::Time from_seconds(double seconds) {
  return std::chrono::round<TimedWindows::Time>(
      std::chrono::duration<double>(std::min(seconds, 1e9)));
}

}  // namespace

Orders::Outcome TimedWindows::start(const Request& request, Time now) {
  const protocol::Settings& settings = run_.header.settings;
  if (!request.duration) {
    const bool counts_steps =
        request.delay_iterations.value_or(settings.delay_iterations) > 0 ||
        request.max_iterations.value_or(settings.max_iterations.value_or(0)) > 0;
    Orders::Outcome outcome =
        orders_.start(request, counts_steps ? AtOnce::none : AtOnce::unless_training);
    if (outcome.order && outcome.order->at_once != AtOnce::none && wake_listeners())
      outcome.message += "; a job without steps is captured from now on";
    return outcome;
  }
  Orders::Outcome outcome = orders_.start(
      {.ranks = request.ranks, .delay_iterations = 0, .max_iterations = 0}, AtOnce::all);
  if (!outcome.order) return outcome;
  const Time length = from_seconds(*request.duration);
  deadlines_.push_back({now + length, length, outcome.order->ranks, windows_outside_steps()});
  const bool can_open = run_.has_training_steps() || wake_listeners();
  outcome.message =
      fmt::format("{} {} for {}{}", can_open ? "capturing" : "waiting to capture",
                  sys::shortened(outcome.order->ranks.phrase(), 200),
                  analysis::duration_text(*request.duration),
                  can_open ? "" : ": no process has had a step, or imported PyTorch or JAX");
  return outcome;
}

Orders::Outcome TimedWindows::stop(std::optional<int64_t> at_step) {
  deadlines_.clear();
  next_wake_ = {};
  return orders_.stop(RankSet::parse("all"), at_step);
}

std::vector<Orders::Outcome> TimedWindows::tick(Time now) {
  const protocol::Settings& settings = run_.header.settings;
  std::vector<Orders::Outcome> outcomes;
  const bool is_over = settings.end_time && now >= launched_ + from_seconds(*settings.end_time);
  if (settings.start_time && !has_ordered_schedule_ && !is_over &&
      now >= launched_ + from_seconds(*settings.start_time)) {
    // While a window on demand is open, this one waits.
    outcomes.push_back(orders_.start({.delay_iterations = 0, .max_iterations = 0}, AtOnce::all));
    has_ordered_schedule_ = outcomes.back().order.has_value();
    if (has_ordered_schedule_ && settings.end_time) {
      const Time end = launched_ + from_seconds(*settings.end_time);
      deadlines_.push_back({end, end - now, settings.ranks, windows_outside_steps()});
    }
  }
  for (Deadline& deadline : std::exchange(deadlines_, {})) {
    if (is_due(deadline, now)) {
      outcomes.push_back(orders_.stop_at_deadline(deadline.ranks));
    } else {
      deadlines_.push_back(std::move(deadline));
    }
  }
  std::erase_if(outcomes, [](const Orders::Outcome& outcome) { return !outcome.order; });
  // Again and again, since a process may start late, or be unable to act just then.
  if (now >= next_wake_ || !outcomes.empty()) {
    next_wake_ = now + 100ms;
    if (orders_.awaits_listeners()) wake_listeners();
  }
  return outcomes;
}

int64_t TimedWindows::windows_outside_steps() const {
  int64_t count = 0;
  for (const auto& [number, rank] : run_.ranks)
    count += std::ranges::count_if(rank.windows, &stats::Window::is_outside_steps);
  return count;
}

bool TimedWindows::is_due(Deadline& deadline, Time now) const {
  constexpr Time longest_opening = 30s;
  if (run_.has_training_steps()) return now >= deadline.time;
  const int64_t opened = windows_outside_steps() - deadline.earlier_windows;
  if (std::exchange(deadline.opened_windows, opened) < opened)
    deadline.time = now + deadline.length;
  return now >= deadline.time + (opened == 0 && has_listeners_ ? longest_opening : Time{});
}

bool TimedWindows::wake_listeners() {
  has_listeners_ = false;
  for (const std::filesystem::path& path : sys::list_directory(scratch_.listeners())) {
    // This fails once the process is gone.
    const sys::Fd fifo = sys::try_open_fd(path, O_WRONLY | O_NONBLOCK | O_NOFOLLOW);
    // A call interrupts the process with a signal, so there is no second until it has taken the
    // first.
    int untaken = 0;
    if (fifo && ::ioctl(fifo.get(), FIONREAD, &untaken) == 0 &&
        (untaken > 0 || ::write(fifo.get(), "!", 1) == 1))
      has_listeners_ = true;
  }
  return has_listeners_;
}

}  // namespace profrun::launch
