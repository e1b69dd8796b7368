#pragma once

#include <atomic>
#include <chrono>
#include <optional>
#include <string>

#include "agent/nvml.hpp"
#include "agent/outbox.hpp"
#include "sys/worker.hpp"

namespace profrun::agent {

/// Reports the GPU's memory, power and throttling about once a second, from another thread.
class DeviceMonitor {
 public:
  explicit DeviceMonitor(Outbox& outbox) : outbox_(outbox) {}

  /// Names the job's CUDA device. Otherwise it is taken to be that of the stepping thread.
  void use_device(int ordinal) { ordinal_ = ordinal; }
  void on_step(std::chrono::nanoseconds now);
  /// For a rank that fails or hangs, and so takes no more steps. Any thread may call it.
  void read_again();
  void finish() { worker_.drain(std::chrono::seconds(1)); }

 private:
  void sample(const std::string& uuid);

  Outbox& outbox_;
  std::atomic<int> ordinal_ = -1;
  int uuid_ordinal_ = -1;
  std::optional<std::string> uuid_;
  std::chrono::nanoseconds due_{};
  std::atomic<bool> ready_ = true;  ///< False during a reading, and for good after a failed one.
  std::atomic<bool> has_reading_ = false;
  std::optional<NvmlDevice> device_;  ///< For the worker alone.
  sys::Worker worker_;
};

}  // namespace profrun::agent
