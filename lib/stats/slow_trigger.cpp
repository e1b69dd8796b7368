#include "stats/slow_trigger.hpp"

#include <algorithm>
#include <vector>

namespace profrun::stats {
namespace {

using protocol::Seconds;

constexpr size_t min_history = 8;
constexpr size_t max_history = 64;
/// A checkpoint makes two slow steps: one that saves, and one that waits for it.
constexpr int steps_in_a_spell = 3;
constexpr int64_t default_window_steps = 5;

Seconds median_of(const std::deque<Seconds>& recent) {
  std::vector<Seconds> times(recent.begin(), recent.end());
  const auto middle = times.begin() + static_cast<ptrdiff_t>(times.size() / 2);
  std::ranges::nth_element(times, middle);
  return *middle;
}

}  // namespace

SlowTrigger::SlowTrigger(double factor, std::optional<int64_t> window_steps)
    : factor_(factor), window_steps_(window_steps.value_or(default_window_steps)) {}

std::optional<SlowSpell> SlowTrigger::add(int rank, int64_t step, int64_t position, Seconds time) {
  if (windows_ == max_windows) return std::nullopt;
  History& history = histories_[rank];
  const bool has_median = history.recent.size() >= min_history;
  const Seconds median = has_median ? median_of(history.recent) : Seconds{};
  if (history.recent.size() == max_history) history.recent.pop_front();
  history.recent.push_back(time);

  // Another rank's steps may arrive well after those that opened the window.
  const bool cooling = last_window_ && position - *last_window_ < window_steps_ + cool_down_steps;
  if (median <= Seconds{} || time <= factor_ * median || cooling) {
    history.slow_steps = 0;
    return std::nullopt;
  }
  if (history.slow_steps++ == 0) history.spell = {rank, step, step, time, median, window_steps_};
  history.spell.last = step;
  history.spell.time = std::min(history.spell.time, time);
  if (history.slow_steps < steps_in_a_spell) return std::nullopt;
  last_window_ = position + 1;
  ++windows_;
  return history.spell;
}

}  // namespace profrun::stats
