#include "device/script.hpp"

#include <cupti_driver_cbid.h>
#include <cupti_runtime_cbid.h>

#include <set>
#include <utility>

#include "device/capture.hpp"
#include "device/context.hpp"
#include "device/stream.hpp"
#include "device/tracing.hpp"

namespace {

enum class Launch { runtime, driver, graph };

thread_local cudaStream_t captured_stream = nullptr;

const char* intern(const char* name) {
  static std::mutex mutex;
  static auto* const names = new std::set<std::string, std::less<>>;
  if (name == nullptr) return nullptr;
  const std::lock_guard lock(mutex);
  const auto known = names->find(name);
  return (known != names->end() ? known : names->emplace(name).first)->c_str();
}

void require_context(int device) {
  if (sim::is_forked()) sim::violation("work after fork");
  if (!sim::has_context(device)) sim::violation("work on a device without a context");
}

void require_success(cudaError_t error, const char* what) {
  if (error == cudaSuccess) return;
  sim::violation(std::string(what) + " failed with CUDA error " + std::to_string(error));
}

uint32_t call_id(Launch how) {
  if (how == Launch::driver) return CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;
  return how == Launch::graph ? CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000
                              : CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000;
}

}  // namespace

void sim_create_context(int device) {
  sim::thread_context() = {.device = device};
  sim::use_context(__func__);
}

void sim_launch(const char* name, int device, uint64_t nanoseconds, int how) {
  require_context(device);
  cudaStream_t stream = captured_stream != nullptr
                            ? captured_stream
                            : sim::handle_of(sim::Scheduler().legacy_stream(device));
  const sim::Work work{.kind = sim::Work::Kind::kernel,
                       .name = intern(name),
                       .duration = sim::Nanos(nanoseconds),
                       .needs_synchronization = true};
  {
    // Frameworks ask this before every launch, and a profiler should leave it out.
    const sim::TracedCall noise(CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020);
  }
  const auto launch = static_cast<Launch>(how);
  const sim::TracedCall call(call_id(launch), launch == Launch::driver);
  for (int kernel = 0; kernel < (launch == Launch::graph ? 3 : 1); ++kernel) {
    require_success(sim::submit(stream, work), "a launch");
  }
}

void sim_launch_many(const char* name, uint64_t count) {
  for (uint64_t launched = 1; launched <= count; ++launched) {
    sim_launch(name, 0, 10, 0);
    if (launched % 1000 == 0) require_success(sim::synchronize_device(0, __func__), "a wait");
  }
}

void sim_replay(int kind, const char* name, int device, int stream, uint64_t start, uint64_t end,
                uint64_t bytes) {
  require_context(device);
  const auto operation = std::make_shared<sim::Operation>();
  operation->work = {.kind = static_cast<sim::Work::Kind>(kind),
                     .name = intern(name),
                     .bytes = bytes,
                     .needs_synchronization = true};
  operation->device = device;
  operation->stream = static_cast<uint32_t>(stream);
  operation->correlation = sim::new_correlation();
  operation->start = sim::Nanos(start);
  operation->end = sim::Nanos(end);
  if (sim::Tracer* listener = sim::tracer()) listener->on_queued(operation);
}

void sim_begin_capture(int is_blocking, int mode) {
  require_context(sim::thread_context().device);
  captured_stream = sim::create_stream(is_blocking != 0 ? 0 : cudaStreamNonBlocking, 0);
  require_success(sim::begin_capture(captured_stream, static_cast<cudaStreamCaptureMode>(mode)),
                  "beginning a capture");
}

int sim_end_capture() {
  sim::Graph* graph = nullptr;
  return sim::end_capture(std::exchange(captured_stream, nullptr), graph);
}

void sim_log(const char* line) { sim::log(line); }

void sim_unmodelled(const char* function) { sim::unmodelled(function); }
