#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "capture/python_bridge.hpp"
#include "trace/model.hpp"

namespace profrun::capture {

/// What a window has gathered.
struct CaptureResult {
  trace::Trace trace;
  int64_t dropped = 0;
  std::vector<std::string> notes;
};

/// A running capture. Creating one starts it. Creation and the methods throw with the cause.
class Backend {
 public:
  virtual ~Backend() = default;

  /// Called on the training thread, before each step of the window but the first.
  virtual void next_step() {}
  /// Whether the capture will soon have to drop records. Torch's profiler grows instead.
  [[nodiscard]] virtual bool is_nearly_full() const { return false; }
  /// Called on the training thread, so it leaves all that can wait to collect().
  /// `is_gpu_idle` says that the job's GPU is known to have finished its work.
  virtual void stop(bool is_gpu_idle) = 0;
  /// Adds what was captured to `result`. Called on another thread, after stop(), even a failed one.
  virtual void collect(CaptureResult& /*result*/) {}
};

/// The backend cannot start now, but may at a later step.
struct NotReady : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The backend cannot start before the GPU has finished its work: see DeviceWait.
struct DeviceBlocked : NotReady {
  using NotReady::NotReady;
};

/// The cupti backend cannot start, because another client holds the process's CUPTI.
struct CuptiTaken : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class DeviceWait;

/// `options` names torch.profiler's arguments to turn on, separated by spaces.
std::unique_ptr<Backend> start_torch(DeviceWait& device, const std::string& options,
                                     const std::filesystem::path& trace);
std::unique_ptr<Backend> start_jax(const std::filesystem::path& trace);
std::unique_ptr<Backend> start_cuda(DeviceWait& device, bool record_shapes);
std::unique_ptr<Backend> start_cupti(DeviceWait& device);

/// The process is exiting, so no graph that is being recorded will ever run. A closed window that
/// still waits for its records may now synchronize.
void notice_exit();

/// False in a build without the CUDA Toolkit.
bool has_cuda_backends();

/// Asks the driver, if the process has loaded it. Initializes nothing.
bool has_cuda_context();

/// The UUID of a CUDA device, by default this thread's, if the process has a context. NVML numbers
/// devices differently from CUDA, so only the UUID identifies a device to both.
std::optional<std::string> device_uuid(std::optional<int> ordinal);

/// Whether the framework or the driver knows of a CUDA graph that is being recorded.
bool is_capturing_graph();

/// "nsys" or "ncu", if one of them runs this process.
std::optional<std::string> nsight_tool();

}  // namespace profrun::capture
