#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <deque>

namespace profrun::launch {

/// How quickly the step's number has risen in the last half minute, by the clock. The steps' own
/// durations cannot say that: they leave evaluation out, and a program on the pipe may make them
/// up.
class StepRate {
 public:
  using Time = std::chrono::nanoseconds;

  void add(Time now, int64_t step) {
    if (!readings_.empty() && step < readings_.back().step) forget();
    if (!readings_.empty() && now - readings_.back().time < std::chrono::milliseconds(250)) return;
    readings_.push_back({now, step});
    if (readings_.size() > 120) readings_.pop_front();
  }
  /// The numbers have jumped, as after a restart.
  void forget() { readings_.clear(); }

  /// These two are in steps a second. The peak is over any two seconds.
  [[nodiscard]] double mean() const {
    return readings_.empty() ? 0 : between(0, readings_.size() - 1);
  }
  [[nodiscard]] double peak() const {
    constexpr size_t span = 8;
    double most = mean();
    for (size_t last = span; last < readings_.size(); ++last)
      most = std::max(most, between(last - span, last));
    return most;
  }

 private:
  struct Reading {
    Time time;
    int64_t step;
  };

  [[nodiscard]] double between(size_t first, size_t last) const {
    if (first == last) return 0;
    return static_cast<double>(readings_[last].step - readings_[first].step) /
           std::chrono::duration<double>(readings_[last].time - readings_[first].time).count();
  }

  std::deque<Reading> readings_;
};

}  // namespace profrun::launch
