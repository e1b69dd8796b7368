#pragma once

#include <chrono>
#include <optional>

namespace profrun::launch {

/// Decides when a job has been silent for too long. Its clock starts at the first step.
class Watchdog {
 public:
  using Duration = std::chrono::duration<double>;
  enum class Alarm { none, stall, hang };

  explicit Watchdog(std::optional<Duration> hang_timeout) : hang_timeout_(hang_timeout) {}

  void on_step(Duration now, Duration step_time, bool is_first);
  /// Any other sign of life.
  void on_activity(Duration now);
  /// The clock stops until the next step.
  void rest() { last_.reset(); }
  /// Gives an alarm once at most: a hang if there is a timeout, and otherwise a stall.
  [[nodiscard]] Alarm check(Duration now);

  [[nodiscard]] Duration silence(Duration now) const { return now - last_.value_or(now); }

 private:
  std::optional<Duration> hang_timeout_;
  std::optional<Duration> last_;
  Duration usual_step_{};
  Duration longest_silence_{};
  bool follows_first_ = false;
  bool raised_ = false;
};

}  // namespace profrun::launch
