// libcudart.so.13.

#include <cuda_profiler_api.h>
#include <cuda_runtime_api.h>

#include <utility>

#include "fake_gpu.hpp"

namespace {

thread_local cudaError_t last_error = cudaSuccess;

cudaError_t switch_profiler(const char* function) {
  // The real one would initialize the runtime, on device 0.
  if (fake::current_device() < 0) fake::violation("a context was created");
  return last_error = static_cast<cudaError_t>(fake::enter(function));
}

}  // namespace

cudaError_t cudaProfilerStart() { return switch_profiler("cudaProfilerStart"); }
cudaError_t cudaProfilerStop() { return switch_profiler("cudaProfilerStop"); }
cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
const char* cudaGetErrorString(cudaError_t) { return "an injected error"; }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = 13000;
  return cudaSuccess;
}
