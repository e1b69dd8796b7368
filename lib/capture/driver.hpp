#pragma once

#include <cuda.h>
#include <cudaProfiler.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "capture/backend.hpp"
#include "sys/library.hpp"

namespace profrun::capture {

inline constexpr const char* no_context = "the process has no CUDA context";

/// The CUDA driver that the process has loaded. Never initializes it or creates a context: doing
/// that behind a program's back takes memory on the wrong GPU, and can deadlock NCCL.
class Driver {
 public:
  /// None unless the process has a context. Given the job's device, no other device is used.
  static std::optional<Driver> with_context(std::optional<int> device = std::nullopt);

  /// Waits for all work on the job's device, or else in every active context. It invalidates any
  /// stream capture there, in whatever mode.
  void synchronize() const;
  /// Does the same for this thread, on another that then ends.
  [[nodiscard]] std::function<void()> synchronizer() const;
  /// Whether the process also uses other devices than the job's.
  [[nodiscard]] bool has_other_devices() const {
    return job_device_ && active_devices().size() > 1;
  }
  /// Whether a blocking stream of this thread's context is being captured. CUDA has no harmless way
  /// to ask about other streams without their handles.
  [[nodiscard]] bool is_capturing_blocking_stream() const;
  /// Runs `work` in the context of the job's device, or else of this thread, or else any.
  void in_context(const std::function<void()>& work) const;
  void start_profiler() const;
  void stop_profiler() const;
  /// The UUID, as 8-4-4-4-12 hexadecimal digits. Without an ordinal, the device is this thread's,
  /// or else the first active one.
  [[nodiscard]] std::string device_uuid(std::optional<int> ordinal) const;
  /// 13 for CUDA 13.x.
  [[nodiscard]] int major_version() const;

 private:
  explicit Driver(const sys::Library& library);
  [[nodiscard]] CUcontext current() const;
  [[nodiscard]] std::vector<CUdevice> active_devices() const;
  void in_primary_context(CUdevice device, const std::function<void()>& work) const;

  sys::Library library_;
  std::optional<CUdevice> job_device_;
  decltype(&cuCtxGetCurrent) get_current_ = nullptr;
  decltype(&cuDeviceGetCount) device_count_ = nullptr;
  decltype(&cuDeviceGet) device_at_ = nullptr;
  decltype(&cuDevicePrimaryCtxGetState) primary_state_ = nullptr;
};

}  // namespace profrun::capture
