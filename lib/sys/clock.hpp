#pragma once

#include <chrono>

namespace profrun::sys {

/// The clock for durations.
inline std::chrono::nanoseconds monotonic_now() {
  return std::chrono::steady_clock::now().time_since_epoch();
}

/// Since the Unix epoch: the clock of traces. It may be stepped.
inline std::chrono::nanoseconds wall_now() {
  return std::chrono::system_clock::now().time_since_epoch();
}

}  // namespace profrun::sys
