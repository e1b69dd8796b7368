#pragma once

#include <algorithm>
#include <cmath>
#include <deque>
#include <vector>

#include "protocol/event.hpp"

namespace profrun::launch {

/// How quickly the step's number rises while the job trains, by the clock. The steps' own durations
/// cannot say that, since a program on the pipe may make them up.
class StepRate {
 public:
  using Time = std::chrono::nanoseconds;

  void add(Time now, int64_t step) {
    if (last_ && step < last_->step) forget();
    if (last_ && (step == last_->step || now - last_->time < std::chrono::milliseconds(250)))
      return;
    if (last_)
      rates_.push_back(static_cast<double>(step - last_->step) /
                       protocol::Seconds(now - last_->time).count());
    if (rates_.size() > 120) rates_.pop_front();
    last_ = {now, step};
  }
  /// The numbers have jumped, as after a restart.
  void forget() { *this = {}; }

  /// The recent rate in steps per second, which a pause for an evaluation does not lower.
  [[nodiscard]] double usual() const { return quantile(0.5); }
  /// The rate of the job's fast stretches, in steps per second.
  [[nodiscard]] double peak() const { return quantile(0.95); }

 private:
  struct Reading {
    Time time;
    int64_t step;
  };

  [[nodiscard]] double quantile(double share) const {
    std::vector<double> sorted(rates_.begin(), rates_.end());
    std::ranges::sort(sorted);
    return sorted.empty() ? 0
                          : sorted[static_cast<size_t>(share * static_cast<double>(sorted.size()))];
  }

  std::optional<Reading> last_;
  std::deque<double> rates_;
};

inline int64_t steps_in(protocol::Seconds time, double rate) {
  return static_cast<int64_t>(std::clamp(std::ceil(time.count() * rate), 0.0, 1e12));
}

}  // namespace profrun::launch
