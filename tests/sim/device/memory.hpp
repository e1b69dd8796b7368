#pragma once

#include <cstddef>
#include <optional>

/// Device and pinned memory. Both are the host's, and cost nothing until they are written.
namespace sim {

/// Larger copies, fills and messages take their time and move no data.
inline constexpr size_t max_moved_bytes = size_t{1} << 20U;
/// In place of a device.
inline constexpr int pinned_host = -1;

size_t memory_capacity();
size_t memory_used(int device);

/// Null if the device is full.
void* allocate(size_t bytes, int device);
/// False if `address` did not come from allocate().
bool release(void* address);
void pin(void* address, size_t bytes);
bool unpin(void* address);

/// The device or `pinned_host`; nothing for pageable memory.
std::optional<int> location_of(const void* address);
inline bool is_on_device(const void* address) {
  return location_of(address).value_or(pinned_host) != pinned_host;
}

}  // namespace sim
