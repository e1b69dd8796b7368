#pragma once

#include <cuda.h>
#include <cudaProfiler.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sys/library.hpp"

namespace profrun::capture {

inline constexpr const char* no_context = "the process has no CUDA context";

/// The CUDA driver that the process has loaded. Never initializes it or creates a context: doing
/// that behind a program's back takes memory on the wrong GPU, and can deadlock NCCL.
class Driver {
 public:
  /// Only if the process has a context.
  static std::optional<Driver> with_context();

  /// Waits for all work in every active context.
  void synchronize() const;
  /// Runs `work` with a context current on this thread.
  void in_context(const std::function<void()>& work) const;
  void start_profiler() const;
  void stop_profiler() const;
  /// By default of this thread's device, or else of the first active one. As "8-4-4-4-12"
  /// hexadecimal digits.
  [[nodiscard]] std::string device_uuid(std::optional<int> ordinal) const;
  /// 13 for CUDA 13.x.
  [[nodiscard]] int major_version() const;

 private:
  explicit Driver(const sys::Library& library);
  [[nodiscard]] CUcontext current() const;
  [[nodiscard]] std::vector<CUdevice> active_devices() const;
  void in_primary_context(CUdevice device, const std::function<void()>& work) const;

  sys::Library library_;
  decltype(&cuCtxGetCurrent) get_current_ = nullptr;
  decltype(&cuDeviceGetCount) device_count_ = nullptr;
  decltype(&cuDeviceGet) device_at_ = nullptr;
  decltype(&cuDevicePrimaryCtxGetState) primary_state_ = nullptr;
};

}  // namespace profrun::capture
