#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model.hpp"

namespace profrun::capture {

/// What only the process's framework can do. Methods throw std::runtime_error with the cause.
class Framework {
 public:
  virtual ~Framework() = default;

  virtual bool has_torch() = 0;
  virtual bool has_jax() = 0;
  /// Whether JAX does the process's work, which may have imported torch for its loaders.
  virtual bool computes_with_jax() = 0;
  /// Whether the program's own profiler is running, or warming up.
  virtual bool is_profiling() = 0;
  /// Whether a CUDA graph is being recorded, which any synchronization would break.
  virtual bool is_capturing_graph() = 0;
  /// Whether is_capturing_graph() sees every graph capture. In a program without torch it does not.
  virtual bool sees_graph_captures() = 0;
  /// The ordinal of the job's CUDA device, if the framework has one.
  virtual std::optional<int> cuda_device() = 0;
  /// Lets the program's other threads run for a moment. Gives false once the GPU has made no
  /// progress for `patience`, or if a signal handler of the program's has raised.
  virtual bool pause_for_device(std::chrono::nanoseconds patience) = 0;
  /// While the GPU is blocked, the framework's profilers stop without synchronizing.
  virtual void end_wait_for_device(bool is_blocked) = 0;
  virtual void start_torch(const std::string& options) = 0;
  virtual void stop_torch(const std::filesystem::path& trace) = 0;
  virtual void start_jax() = 0;
  virtual void stop_jax(const std::filesystem::path& trace) = 0;
  virtual void start_nvtx(bool record_shapes) = 0;
  virtual void stop_nvtx() = 0;
  /// Has the program's main thread close the window as soon as it can. Any thread may call it, and
  /// it never waits.
  virtual void cut_full_window_soon() = 0;
};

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
std::unique_ptr<Backend> start_torch(Framework& framework, DeviceWait& device,
                                     const std::string& options,
                                     const std::filesystem::path& trace);
std::unique_ptr<Backend> start_jax(Framework& framework, const std::filesystem::path& trace);
std::unique_ptr<Backend> start_cuda(Framework& framework, DeviceWait& device, bool record_shapes);
std::unique_ptr<Backend> start_cupti(Framework& framework, DeviceWait& device);

/// The process is exiting, so no graph that is being recorded will ever run. A closed window that
/// still waits for its records may now synchronize.
void notice_exit();

/// False in a build without the CUDA Toolkit.
bool has_cuda_backends();

/// Asks the driver, if the process has loaded it. Initializes nothing.
bool has_cuda_context();

/// Whether the framework or the driver knows of a CUDA graph that is being recorded.
bool is_capturing_graph(Framework& framework);

/// "nsys" or "ncu", if one of them runs this process.
std::optional<std::string> nsight_tool();

}  // namespace profrun::capture
