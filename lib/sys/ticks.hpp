#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>

#include "sys/clock.hpp"

namespace profrun::sys {

/// A clock for durations that takes a third of the time of monotonic_now() to read: the processor's
/// time-stamp counter, where the kernel itself uses that as its clock. Any thread may use it.
class Ticks {
 public:
  Ticks();

  [[nodiscard]] int64_t now() const {
#ifdef __x86_64__
    if (has_counter_) return static_cast<int64_t>(__builtin_ia32_rdtsc());
#endif
    return monotonic_now().count();
  }

  /// The time since an earlier now(), to about 100 ns.
  std::chrono::nanoseconds since(int64_t start) {
    const int64_t end = now();
    if (end >= recalibrate_at_.load(std::memory_order_relaxed)) calibrate();
    const double time =
        static_cast<double>(end - start) * nanoseconds_per_tick_.load(std::memory_order_relaxed);
    return std::chrono::nanoseconds(time > 0 ? static_cast<int64_t>(time) : 0);
  }

 private:
  struct Moment {
    int64_t ticks;
    std::chrono::nanoseconds time;
  };
  [[nodiscard]] Moment moment() const;
  void calibrate();

  bool has_counter_;
  Moment origin_;
  std::atomic<double> nanoseconds_per_tick_ = 1;
  std::atomic<int64_t> recalibrate_at_;
};

}  // namespace profrun::sys
