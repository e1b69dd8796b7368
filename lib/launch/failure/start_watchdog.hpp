#pragma once

#include <algorithm>
#include <utility>

#include "launch/failure/watchdog.hpp"

namespace profrun::launch {

/// Decides when a job has taken too long to its first step. Start-ups of minutes are usual, so
/// without a timeout it is a stall only if the job stands still, or after a very long time.
class StartWatchdog {
 public:
  using Duration = Watchdog::Duration;
  using Alarm = Watchdog::Alarm;

  StartWatchdog(std::optional<Duration> timeout, Duration now) : timeout_(timeout), began_(now) {}

  void on_step() { is_over_ = true; }
  /// The job has been suspended until now, or still is.
  void on_suspension(Duration now) {
    began_ += now - std::max(checked_at_, began_);
    checked_at_ = now;
  }

  /// Gives an alarm once at most. `standstill` is how long no process has left its line.
  [[nodiscard]] Alarm check(Duration now, Duration standstill) {
    checked_at_ = now;
    is_stalled_ =
        std::min(standstill, silence(now)) > longest_standstill || silence(now) > longest_start;
    const bool is_due = timeout_ ? silence(now) > *timeout_ : is_stalled_;
    if (is_over_ || !is_due || std::exchange(has_raised_, true)) return Alarm::none;
    return timeout_ ? Alarm::hang : Alarm::stall;
  }

  [[nodiscard]] bool is_over() const { return is_over_; }
  [[nodiscard]] bool is_stalled() const { return is_stalled_; }
  [[nodiscard]] Duration silence(Duration now) const { return now - began_; }

 private:
  static constexpr Duration longest_standstill{15};
  static constexpr Duration longest_start{600};

  std::optional<Duration> timeout_;
  Duration began_;
  Duration checked_at_{};
  bool is_over_ = false;
  bool is_stalled_ = false;
  bool has_raised_ = false;
};

}  // namespace profrun::launch
