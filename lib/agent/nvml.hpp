#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "protocol/event.hpp"

namespace profrun::agent {

/// Reads one device, from one thread only. A reading comes as a step ends, when the GPU is at its
/// idlest. So the power and the reasons for lowered clocks also come from NVML's counters, which
/// cover the time since the last reading.
class NvmlDevice {
 public:
  explicit NvmlDevice(std::string uuid) : uuid_(std::move(uuid)) {}

  [[nodiscard]] const std::string& uuid() const { return uuid_; }
  /// Gives a reading of the whole device, other processes included, and then each Xid error since
  /// the last. May take milliseconds. Throws std::runtime_error if NVML or the device is
  /// unavailable.
  std::vector<protocol::Device> read();

 private:
  struct Counters {
    std::chrono::nanoseconds time{};
    std::optional<uint64_t> millijoules;
    /// How long the power cap, and heat, have held the clock down, in nanoseconds.
    std::array<std::optional<uint64_t>, 2> throttled;
  };

  void add_counted(protocol::Device& reading, const Counters& now);

  std::string uuid_;
  void* handle_ = nullptr;
  Counters last_;
};

}  // namespace profrun::agent
