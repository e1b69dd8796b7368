#include "sys/ticks.hpp"

#include "sys/files.hpp"

namespace profrun::sys {

Ticks::Ticks()
    : has_counter_(read_file("/sys/devices/system/clocksource/clocksource0/current_clocksource") ==
                   "tsc\n"),
      origin_(moment()),
      recalibrate_at_(has_counter_ ? 0 : INT64_MAX) {}

Ticks::Moment Ticks::moment() const {
  // Take the closest of three pairs of readings, since the thread may lose its CPU within one.
  Moment best{};
  int64_t narrowest = INT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    const int64_t before = now();
    const std::chrono::nanoseconds time = monotonic_now();
    if (const int64_t width = now() - before; width < narrowest) {
      narrowest = width;
      best = {before + width / 2, time};
    }
  }
  return best;
}

void Ticks::calibrate() {
  const Moment latest = moment();
  const int64_t ticks = latest.ticks - origin_.ticks;
  if (ticks <= 0) return;
  nanoseconds_per_tick_ =
      static_cast<double>((latest.time - origin_.time).count()) / static_cast<double>(ticks);
  // So that no duration is over twice as long as the interval that the rate was measured on.
  recalibrate_at_ = latest.ticks + ticks;
}

}  // namespace profrun::sys
