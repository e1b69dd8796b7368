// libcuda.so.1. The header's macros give each function its versioned name.

#include <cuda.h>
#include <cudaProfiler.h>

#include <array>
#include <cstdio>
#include <vector>

#include "fake_gpu.hpp"

namespace {

std::array<char, fake::device_count> contexts;
thread_local std::vector<int> pushed;

CUcontext context_of(int device) {
  return device < 0 ? nullptr
                    : reinterpret_cast<CUcontext>(&contexts.at(static_cast<size_t>(device)));
}

CUresult needing_context(const char* function) {
  const auto failure = static_cast<CUresult>(fake::enter(function));
  return fake::current_device() < 0 ? CUDA_ERROR_INVALID_CONTEXT : failure;
}

bool initialized = false;

}  // namespace

CUresult cuInit(unsigned) {
  // The launcher may ask, in a process of its own.
  if (std::getenv("PROFRUN_PIPE") != nullptr) fake::violation("cuInit inside the job");
  initialized = true;
  return static_cast<CUresult>(fake::enter("cuInit"));
}

CUresult cuDriverGetVersion(int* version) {
  *version = 13000;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  if (!initialized && !fake::has_context()) return CUDA_ERROR_NOT_INITIALIZED;
  *count = fake::device_count;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int length, CUdevice device) {
  std::snprintf(name, static_cast<size_t>(length), "Test double %d", device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  for (int i = 0; i < 16; ++i) uuid->bytes[i] = static_cast<char>(0xF0 - 0x10 * device + i);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice* device) {
  *device = fake::current_device();
  return *device < 0 ? CUDA_ERROR_INVALID_CONTEXT : CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext* context) {
  if (!fake::has_context()) return CUDA_ERROR_NOT_INITIALIZED;
  *context = context_of(fake::current_device());
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* active) {
  *flags = 0;
  *active = fake::is_active(device) ? 1 : 0;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  if (!fake::is_active(device)) fake::violation("a context was created");
  *context = context_of(device);
  fake::log("retain");
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice) {
  fake::log("release");
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  pushed.push_back(fake::current_device());
  fake::current_device() = static_cast<int>(reinterpret_cast<char*>(context) - contexts.data());
  return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext* context) {
  if (pushed.empty()) fake::violation("the program's own context was popped");
  *context = context_of(fake::current_device());
  fake::current_device() = pushed.back();
  pushed.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize() {
  const CUresult result = needing_context("cuCtxSynchronize");
  if (result == CUDA_SUCCESS) fake::synchronize(fake::current_device());
  return result;
}

CUresult cuProfilerStart() { return needing_context("cuProfilerStart"); }
CUresult cuProfilerStop() { return needing_context("cuProfilerStop"); }
