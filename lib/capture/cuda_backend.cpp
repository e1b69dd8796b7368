// cudaProfilerStart and Stop, for Nsight Systems and Nsight Compute.

#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>

#include "capture/device_wait.hpp"
#include "capture/driver.hpp"
#include "capture/nvtx.hpp"

namespace profrun::capture {
namespace {

void call_runtime(const sys::Library& runtime, const char* name) {
  decltype(&cudaProfilerStart) function = nullptr;
  runtime.require(name, function);
  const cudaError_t result = function();
  if (result == cudaSuccess) return;
  std::string message = std::string(name) + " failed with CUDA error " + std::to_string(result);
  if (decltype(&cudaGetErrorString) describe = nullptr;
      runtime.find("cudaGetErrorString", describe)) {
    message += std::string(": ") + describe(result);
  }
  // Otherwise the program's next check would take our error for its own.
  if (decltype(&cudaGetLastError) clear = nullptr; runtime.find("cudaGetLastError", clear)) clear();
  throw std::runtime_error(message);
}

/// The profiler switch of the process: in cudart if that is mapped, else in the driver.
class ProfilerSwitch {
 public:
  explicit ProfilerSwitch(std::optional<int> device)
      : driver_(Driver::with_context(device)), runtime_(sys::Library::mapped("libcudart")) {
    // Without a context, calling cudart would create one. But where no driver is installed the
    // call can do no harm, and its error names the cause better than we could.
    if (!driver_ && (!runtime_ || sys::Library::load("libcuda.so.1"))) throw NotReady(no_context);
  }

  void start() const { call("cudaProfilerStart", &Driver::start_profiler); }
  void stop() const { call("cudaProfilerStop", &Driver::stop_profiler); }

 private:
  void call(const char* runtime_name, void (Driver::*driver_call)() const) const {
    if (driver_) {
      driver_->in_context(
          [&] { runtime_ ? call_runtime(*runtime_, runtime_name) : (*driver_.*driver_call)(); });
    } else if (runtime_) {
      call_runtime(*runtime_, runtime_name);
    }
  }

  std::optional<Driver> driver_;
  std::optional<sys::Library> runtime_;
};

class CudaBackend : public Backend {
 public:
  CudaBackend(DeviceWait& device, bool record_shapes) : device_(device) {
    try_to_start();
    nvtx::push_window();
    if (!python::has_torch()) return;
    note_failure_of("operators have no NVTX ranges", [&] {
      python::ask("start_nvtx", record_shapes ? "record_shapes" : "");
      is_emitting_nvtx_ = true;
    });
  }

  void next_step() override {
    if (should_retry_ && !is_capturing_graph()) try_to_start();
  }

  void stop(bool /*is_gpu_idle*/) override {
    if (is_emitting_nvtx_)
      note_failure_of("emit_nvtx did not stop", [] { python::ask("stop_nvtx"); });
    nvtx::pop_profrun_range();
    if (profiler_) profiler_->stop();
  }

  void collect(CaptureResult& result) override {
    if (!profiler_) result.notes.push_back("only NVTX marked the window: " + start_error_);
    result.notes.insert(result.notes.end(), notes_.begin(), notes_.end());
    if (!nsight_tool()) {
      result.notes.emplace_back(
          "the cuda backend leaves recording to Nsight Systems; run profrun under "
          "nsys profile -c cudaProfilerApi");
    }
  }

 private:
  /// Under Nsight, NVTX ranges are worth having even if the profiler does not start.
  void try_to_start() {
    should_retry_ = false;
    try {
      ProfilerSwitch profiler(python::cuda_device());
      device_.wait_before_start();
      profiler.start();
      profiler_ = std::move(profiler);
    } catch (const std::runtime_error& error) {
      // emit_nvtx would synchronize too.
      const bool is_blocked = dynamic_cast<const DeviceBlocked*>(&error) != nullptr;
      if (!nsight_tool() || (is_blocked && start_error_.empty())) throw;
      should_retry_ = dynamic_cast<const NotReady*>(&error) != nullptr;
      start_error_ = error.what();
    }
  }

  void note_failure_of(const std::string& consequence, const std::function<void()>& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      notes_.push_back(consequence + ": " + error.what());
    }
  }

  DeviceWait& device_;
  std::optional<ProfilerSwitch> profiler_;
  std::string start_error_;
  bool should_retry_ = false;  ///< The profiler may start at a later step.
  bool is_emitting_nvtx_ = false;
  std::vector<std::string> notes_;
};

}  // namespace

std::unique_ptr<Backend> start_cuda(DeviceWait& device, bool record_shapes) {
  return std::make_unique<CudaBackend>(device, record_shapes);
}

}  // namespace profrun::capture
