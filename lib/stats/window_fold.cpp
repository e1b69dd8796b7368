#include "stats/window_fold.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>

namespace profrun::stats {
namespace {

using protocol::Backend;
using protocol::WindowState;
using window::Edge;

constexpr size_t max_pipe_steps = 100'000;

}  // namespace

WindowFold::WindowFold(Run& run, const store::Header& header, int rank, Observer& observer)
    : run_(run),
      header_(header),
      rank_number_(rank),
      rank_(run.ranks[rank]),
      observer_(observer),
      selected_(header.settings.ranks.contains(rank)) {
  if (const auto& start = header.settings.start; start && selected_) {
    machine_ = window::Window(window::Plan{*start, header.settings.end});
  }
}

void WindowFold::on_agent() {
  if (std::exchange(has_agent_, true)) return abandon_open_windows();
  if (machine_.stop() == Edge::close) rank_.windows.pop_back();
}

void WindowFold::on_update(const protocol::WindowUpdate& update, const StepId& first, Seconds now) {
  if (!has_agent_ && !update.duration) return;
  auto& windows = rank_.windows;
  auto found = std::ranges::find(windows, update.id, [](const Window& w) { return w.update.id; });
  if (update.state == WindowState::discarded) {
    run_.disturbances.erase(key_of(update.id));
    if (found != windows.end()) windows.erase(found);
    return;
  }
  const bool is_new = found == windows.end();
  if (is_new && update.state != WindowState::open) return;
  // A window of steps on the pipe stays the last while it is open.
  Window& window = is_new ? *windows.emplace(windows.end() - (machine_.open() ? 1 : 0)) : *found;
  window.update = update;
  window.abandoned = false;
  if (is_new) std::tie(window.first, window.opened_at) = std::pair(first, now);
  window.scratch = header_.scratch;
  // The other ranks wait in the step after the window, while this one closes it.
  mark_disturbed(window, update.end.value_or(INT64_MAX));
  if (window.is_open()) planned_end_ = std::exchange(window.update.end, update.start);
  if (update.state != WindowState::saved) return;
  name_trace(window);
  observer_.on_window_done();
}

void WindowFold::on_step(const FoldedStep& step, store::Time time) {
  if (step.event.stage != Stage::fit) return;
  if (has_agent_) {
    if (rank_.windows.empty()) return;
    Window& last = rank_.windows.back();
    if (!last.is_open() || last.abandoned) return;
    last.update.end = std::max(last.end(), step.number + 1);
    if (std::exchange(last.has_step, true)) return;
    last.first = step.id;
    mark_disturbed(last, planned_end_.value_or(INT64_MAX));
    return;
  }
  for (Edge edge = Edge::none; (edge = machine_.before_step(step.number)) != Edge::none;) {
    edge == Edge::open ? open_pipe_window(step.number) : close_pipe_window(false);
  }
  if (machine_.open()) add_pipe_step(step, time);
  if (machine_.after_step(step.number) == Edge::close) close_pipe_window(false);
}

void WindowFold::add_pipe_step(const FoldedStep& step, store::Time time) {
  Window& window = rank_.windows.back();
  auto& steps = window.pipe_steps;
  if (steps.empty()) window.update.start = step.number;
  window.update.end = step.number + 1;
  if (steps.size() == max_pipe_steps) {
    ++window.update.dropped;
    return;
  }
  // Steps that arrive together, as from a recording, are laid end to end.
  const auto duration = std::chrono::round<store::Time>(step.event.duration.value_or(Seconds{}));
  const store::Time earliest =
      steps.empty() ? header_.started : steps.back().start + steps.back().duration;
  steps.push_back(
      {step.number, std::clamp(earliest, time - duration, store::Time::max() / 2000), duration});
}

void WindowFold::on_order(const protocol::Order& order) {
  if (has_agent_ || order.is_for_agents || !order.ranks.contains(rank_number_)) return;
  if (order.start) return machine_.request({*order.start, order.end});
  machine_.stop_at(order.end.value_or(0));
  // If the window already has all its steps, no further step need come to close it.
  if (const auto& plan = machine_.open(); plan && plan->ends_by(rank_.windows.back().end())) {
    if (machine_.stop() == Edge::close) close_pipe_window(false);
  }
}

void WindowFold::on_slow(const window::Plan& plan) {
  if (!has_agent_ && selected_ && !header_.agrees_on_windows && !machine_.busy())
    machine_.request(plan);
}

std::optional<std::string> WindowFold::on_profile(bool start, int64_t next_step) {
  if (has_agent_ || !selected_) return std::nullopt;
  if (start == machine_.busy()) {
    return start ? "a profile start was ignored: a window is already open or pending"
                 : "a profile stop was ignored: no window is open";
  }
  if (start) {
    const protocol::Settings& settings = header_.settings;
    machine_.request(
        window::on_demand(next_step, settings.delay_iterations, settings.max_iterations));
    if (machine_.before_step(next_step) == Edge::open) open_pipe_window(next_step);
  } else if (machine_.stop() == Edge::close) {
    close_pipe_window(false);
  }
  return std::nullopt;
}

void WindowFold::forget(uint32_t attempt) {
  if (!has_agent_) return;
  std::erase_if(rank_.windows, [&](const Window& window) {
    if (window.first.attempt != attempt) return false;
    run_.disturbances.erase(key_of(window.update.id));
    return true;
  });
}

void WindowFold::finish() {
  const auto plan = machine_.open();
  // A window with no planned end is whole when the job ends.
  if (machine_.stop() == Edge::close) close_pipe_window(!plan || plan->end);
  abandon_open_windows();
}

void WindowFold::open_pipe_window(int64_t step) {
  const bool asked_for = header_.settings.backend == Backend::host;
  Window& window = rank_.windows.emplace_back();
  window.update = {.backend = Backend::host,
                   .reason = asked_for ? "chosen with --backend"
                                       : "the program only writes to the pipe; for operators or "
                                         "kernels, call profrun.step() in Python or profrun_step() "
                                         "in C instead",
                   .start = step,
                   .end = step};
}

void WindowFold::close_pipe_window(bool job_ended) {
  Window& window = rank_.windows.back();
  window.update.state = WindowState::saved;
  window.update.partial = job_ended;
  if (job_ended) window.update.notes.emplace_back("the job ended inside the window");
  name_trace(window);
  observer_.on_window_done();
}

void WindowFold::abandon_open_windows() {
  for (Window& window : rank_.windows) {
    if (window.update.state == WindowState::saved || std::exchange(window.abandoned, true))
      continue;
    if (!window.is_open()) continue;
    window.update.partial = true;
    window.update.notes.emplace_back("the process ended abruptly inside the window");
    mark_disturbed(window, window.end());
  }
}

std::string WindowFold::key_of(const std::string& id) const {
  return fmt::format("{}/{}", rank_number_, id);
}

void WindowFold::mark_disturbed(const Window& window, int64_t last) {
  if (window.update.backend == Backend::host && !window.update.device_blocked) return;
  // A start that was put off has held the ranks up since its first try.
  const int64_t first = window.update.device_blocked && window.has_step
                            ? std::min(window.first.step, window.start())
                            : window.start();
  run_.disturbances.set(key_of(window.update.id), window.first.with_step(first), last);
  if (!window.is_open() || window.abandoned)
    observer_.on_window_closed({window.first.attempt, window.first.lap, first, last});
}

void WindowFold::name_trace(Window& window) const {
  const std::string steps =
      window.end() > window.start() ? fmt::format("steps-{}-{}", window.start(), window.end() - 1)
      : window.is_outside_steps()   ? fmt::format("at-{:.0f}s", window.opened_at.count())
                                    : fmt::format("in-step-{}", window.start());
  for (int repeat = 1; window.trace.empty(); ++repeat) {
    const std::string name =
        fmt::format("traces/rank-{}.{}{}{}.json{}", rank_number_, steps, header_.life_suffix(),
                    repeat > 1 ? fmt::format(".{}", repeat) : "", header_.gzip ? ".gz" : "");
    if (std::ranges::count(rank_.windows, name, &Window::trace) == 0) window.trace = name;
  }
}

}  // namespace profrun::stats
