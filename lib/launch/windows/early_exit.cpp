#include "launch/windows/early_exit.hpp"

#include <algorithm>

#include "analysis/failure/current_step.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

bool has_finished(const stats::Run& run, int64_t step) {
  return std::ranges::any_of(
      run.ranks, [&](const auto& rank) { return analysis::current_step(run, rank.first) > step; });
}

}  // namespace

void EarlyExit::on_exit(int rank, const protocol::Exit& /*exit*/) {
  if (run_.ranks.contains(rank) && !run_.ranks.at(rank).windows.empty()) is_ending_ = true;
}

bool EarlyExit::has_saved(const stats::Rank& rank) const {
  const protocol::Settings& settings = run_.header.settings;
  return std::ranges::any_of(rank.windows, [&](const stats::Window& window) {
    // A window on demand may reach into the scheduled window, whose rest then follows.
    const bool is_awaited =
        !settings.start ||
        (window.meets_schedule(settings) &&
         (window.start() >= settings.start || window.end() >= settings.end.value_or(INT64_MAX)));
    return window.update.state == protocol::WindowState::saved && is_awaited;
  });
}

bool EarlyExit::others_may_have_stopped() const {
  const auto& end = run_.header.settings.end;
  return run_.header.exit_after_window && run_.header.launchers > 1 && end &&
         has_finished(run_, *end - 1);
}

std::optional<EarlyExit::Time> EarlyExit::delay() const {
  const protocol::Settings& settings = run_.header.settings;
  size_t saved = 0;
  int64_t last_end = 0;
  for (const auto& [number, rank] : run_.ranks) {
    // On demand, a window may be for other ranks than the run's.
    if (!settings.ranks.contains(number) && rank.windows.empty()) continue;
    if (has_saved(rank)) {
      ++saved;
      last_end = std::max(last_end, rank.windows.back().end());
    } else if (settings.start || !rank.windows.empty()) {
      return std::nullopt;
    }
  }
  if (run_.header.launchers > 1 && settings.end) {
    // Once any rank has finished the step after the window, every node has closed it.
    return has_finished(run_, *settings.end) ? std::optional<Time>(1s) : std::nullopt;
  }
  if (saved == 0) return std::nullopt;
  const auto listed = static_cast<int64_t>(settings.ranks.listed().size());
  const bool some_are_late = static_cast<int64_t>(saved) < (listed > 0 ? listed : run_.world_size);
  if (some_are_late) return 10s;
  // Unless the job has stepped on, its exit may have closed the window: wait for the report.
  return has_finished(run_, last_end) ? 0ms : 200ms;
}

bool EarlyExit::is_due(Time now) {
  if (!run_.header.exit_after_window || is_ending_) return false;
  const std::optional<Time> wait = delay();
  ready_since_ = wait ? ready_since_.value_or(now) : std::optional<Time>();
  return wait && ready_since_ && now - *ready_since_ >= *wait;
}

}  // namespace profrun::launch
