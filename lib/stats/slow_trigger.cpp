#include "stats/slow_trigger.hpp"

#include <algorithm>
#include <vector>

namespace profrun::stats {
namespace {

using protocol::Seconds;

constexpr size_t fewest_for_median = 8;
constexpr size_t most_for_median = 64;
/// A checkpoint makes two slow steps: one that saves, and one that waits for it.
constexpr int steps_in_a_spell = 3;
constexpr int64_t default_window_steps = 5;
constexpr int64_t cool_down_steps = 50;
constexpr int max_windows = 3;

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
  Pace& pace = paces_[rank];
  const bool has_median = pace.recent.size() >= fewest_for_median;
  const Seconds median = has_median ? median_of(pace.recent) : Seconds{};
  if (pace.recent.size() == most_for_median) pace.recent.pop_front();
  pace.recent.push_back(time);

  // Another rank's steps may arrive well after those that opened the window.
  const bool cooling = last_window_ && position - *last_window_ < window_steps_ + cool_down_steps;
  if (median <= Seconds{} || time <= factor_ * median || cooling) {
    pace.slow_steps = 0;
    return std::nullopt;
  }
  if (pace.slow_steps++ == 0) pace.spell = {rank, step, step, time, median, window_steps_};
  pace.spell.last = step;
  pace.spell.time = std::min(pace.spell.time, time);
  if (pace.slow_steps < steps_in_a_spell) return std::nullopt;
  last_window_ = position + 1;
  ++windows_;
  return pace.spell;
}

}  // namespace profrun::stats
