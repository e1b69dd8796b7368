#pragma once

#include "store/record.hpp"
#include "sys/clock.hpp"

/// The journal's clock is set to the Unix time once, and runs on with the monotonic clock. So the
/// system's clock may be stepped, by NTP or in a resumed virtual machine, without changing a
/// duration.
namespace profrun::launch {

/// What turns a time on the monotonic clock into one on the journal's.
inline std::chrono::nanoseconds journal_clock_offset() {
  static const std::chrono::nanoseconds offset = sys::wall_now() - sys::monotonic_now();
  return offset;
}

inline store::Time journal_time(std::chrono::nanoseconds monotonic = sys::monotonic_now()) {
  return std::chrono::floor<store::Time>(monotonic + journal_clock_offset());
}

}  // namespace profrun::launch
