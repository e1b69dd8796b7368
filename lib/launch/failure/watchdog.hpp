#pragma once

#include <chrono>
#include <map>
#include <optional>

namespace profrun::launch {

/// Decides when a job has been silent for too long. Its clock starts at an attempt's first step.
class Watchdog {
 public:
  using Duration = std::chrono::duration<double>;
  enum class Alarm { none, stall, hang };

  explicit Watchdog(std::optional<Duration> hang_timeout) : hang_timeout_(hang_timeout) {}

  void on_step(Duration now, Duration step_time, bool is_first);
  /// A GPU ended a step at `ended`, which may be long before the event arrived.
  void on_device_step(Duration ended, Duration step_time);
  /// Any other sign of life.
  void on_activity(Duration now);
  /// While profrun itself holds a rank up, the clock stands still, for ten minutes at most.
  void on_own_stall(int rank, std::optional<Duration> since);
  /// The ranks' processes have ended. Whatever steps next starts up as the first attempt did.
  void start_over() { *this = Watchdog(hang_timeout_); }

  /// Gives a hang, once, if there is a timeout. Otherwise it gives a stall, once for each silence.
  [[nodiscard]] Alarm check(Duration now);
  /// Whether the alarm that check() gave at `then` stands, given the events since. If
  /// it does not, check() may give another.
  [[nodiscard]] bool confirm(Duration then);

  [[nodiscard]] Duration silence(Duration now) const { return now - last_activity_.value_or(now); }
  /// Whether the silence is longer than a few steps.
  [[nodiscard]] bool is_silent(Duration now) const;
  /// Whether it is long enough for a warning, whatever the timeout.
  [[nodiscard]] bool is_stalled(Duration now) const {
    return silence(now) > longest_usual_silence();
  }
  /// Unlike silence(), only a step resets it.
  [[nodiscard]] Duration since_last_step(Duration now) const { return now - last_step_; }

 private:
  /// A running mean of the step time, over about ten steps.
  struct StepTime {
    Duration usual{};
    bool is_warming_up = true;

    /// A first step, with its warm-up, serves only until the next.
    void add(Duration step_time, bool is_first);
  };

  [[nodiscard]] Duration longest_usual_silence() const;
  [[nodiscard]] Duration limit() const { return hang_timeout_.value_or(longest_usual_silence()); }
  void on_progress(Duration when);

  std::optional<Duration> hang_timeout_;
  std::optional<Duration> last_activity_;
  Duration last_step_{};
  StepTime host_step_;
  /// Preferred where there is a GPU, since the host's step time is then only that of launching
  /// work.
  std::optional<StepTime> device_step_;
  Duration longest_silence_{};
  std::map<int, Duration> own_stalls_;  ///< Since when, by rank.
  bool raised_ = false;
};

}  // namespace profrun::launch
