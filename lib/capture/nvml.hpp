#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace profrun::capture {

/// What NVML says of a whole device, other processes included. Not every device reports each.
struct DeviceReading {
  std::optional<int64_t> memory_used;
  std::optional<int64_t> memory_total;
  std::optional<int64_t> milliwatts;
  std::optional<int64_t> clock_events;  ///< NVML's mask of the reasons for lowered clocks.
  std::optional<int64_t> megahertz;     ///< Of the multiprocessors.
  std::optional<int64_t> max_megahertz;
};

/// The UUID of the device that this process works on, if it has a context. NVML numbers devices
/// differently from CUDA, so this is how they agree.
std::optional<std::string> current_device_uuid();

/// May take milliseconds. Throws std::runtime_error if NVML or the device is not to be had.
DeviceReading read_device(const std::string& uuid);

}  // namespace profrun::capture
