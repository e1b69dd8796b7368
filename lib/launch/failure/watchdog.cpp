#include "launch/failure/watchdog.hpp"

#include <algorithm>

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;

constexpr Watchdog::Duration shortest_stall = 10s;
constexpr Watchdog::Duration longest_own_stall = 10min;
constexpr int steps_in_a_stall = 20;
constexpr int pauses_in_a_stall = 3;

}  // namespace

void Watchdog::StepTime::add(Duration step_time, bool is_first) {
  usual = is_first || is_warming_up ? step_time : 0.9 * usual + 0.1 * step_time;
  is_warming_up = is_first;
}

void Watchdog::on_step(Duration now, Duration step_time, bool is_first) {
  host_step_.add(step_time, is_first);
  if (is_first) device_step_.reset();
  last_step_ = now;
  on_progress(now);
}

void Watchdog::on_device_step(Duration ended, Duration step_time) {
  if (!last_activity_) return;
  const bool is_first = !device_step_;
  if (!device_step_) device_step_ = StepTime{};
  device_step_->add(step_time, is_first);
  on_progress(ended);
}

void Watchdog::on_progress(Duration when) {
  if (!hang_timeout_) raised_ = false;
  longest_silence_ = std::max(longest_silence_, silence(when));
  last_activity_ = std::max(when, last_activity_.value_or(when));
}

void Watchdog::on_activity(Duration now) {
  if (last_activity_) last_activity_ = now;
}

void Watchdog::on_own_stall(int rank, std::optional<Duration> since) {
  own_stalls_.erase(rank);
  if (since) own_stalls_.emplace(rank, *since);
}

Watchdog::Duration Watchdog::longest_usual_silence() const {
  // A pause that the job has come back from, such as for a checkpoint, is usual too.
  return std::max({shortest_stall, steps_in_a_stall * device_step_.value_or(host_step_).usual,
                   pauses_in_a_stall * longest_silence_});
}

bool Watchdog::is_silent(Duration now) const {
  return silence(now) > std::max<Duration>(1s, 3 * device_step_.value_or(host_step_).usual);
}

Watchdog::Alarm Watchdog::check(Duration now) {
  for (const auto& [rank, since] : own_stalls_) {
    if (now - since < longest_own_stall) on_activity(now);
  }
  if (raised_ || silence(now) <= limit()) return Alarm::none;
  raised_ = true;
  return hang_timeout_ ? Alarm::hang : Alarm::stall;
}

bool Watchdog::confirm(Duration then) {
  raised_ = silence(then) > limit();
  return raised_;
}

}  // namespace profrun::launch
