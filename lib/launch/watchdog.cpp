#include "launch/watchdog.hpp"

#include <algorithm>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

constexpr Watchdog::Duration shortest_stall = 10s;
constexpr int steps_in_a_stall = 20;
constexpr int pauses_in_a_stall = 3;

}  // namespace

void Watchdog::on_step(Duration now, Duration step_time, bool is_first) {
  // A running mean over about ten steps. A first step, with its warm-up, serves only until the
  // next.
  const bool starts_mean = is_first || follows_first_;
  usual_step_ = starts_mean ? step_time : 0.9 * usual_step_ + 0.1 * step_time;
  follows_first_ = is_first;
  longest_silence_ = std::max(longest_silence_, silence(now));
  last_ = now;
}

void Watchdog::on_activity(Duration now) {
  if (last_) last_ = now;
}

Watchdog::Alarm Watchdog::check(Duration now) {
  // A pause that the job has come back from, such as for a checkpoint, is usual too.
  const Duration limit = hang_timeout_.value_or(std::max(
      {shortest_stall, steps_in_a_stall * usual_step_, pauses_in_a_stall * longest_silence_}));
  if (raised_ || silence(now) <= limit) return Alarm::none;
  raised_ = true;
  return hang_timeout_ ? Alarm::hang : Alarm::stall;
}

}  // namespace profrun::launch
