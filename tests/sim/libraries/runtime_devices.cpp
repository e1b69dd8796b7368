// libcudart: devices, errors and the profiler's switch.

#include <cuda_profiler_api.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstring>
#include <utility>

#include "device/memory.hpp"
#include "libraries/runtime_call.hpp"

using sim::Context;
using sim::runtime_call;

namespace {

struct ErrorText {
  cudaError_t error;
  const char* name;
  const char* description;
};

constexpr std::array error_texts = std::to_array<ErrorText>({
    {cudaSuccess, "cudaSuccess", "no error"},
    {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
    {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
    {cudaErrorInitializationError, "cudaErrorInitializationError", "initialization error"},
    {cudaErrorNoDevice, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
    {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {cudaErrorInvalidResourceHandle, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {cudaErrorIllegalState, "cudaErrorIllegalState",
     "the operation cannot be performed in the present state"},
    {cudaErrorNotReady, "cudaErrorNotReady", "device not ready"},
    {cudaErrorStreamCaptureUnsupported, "cudaErrorStreamCaptureUnsupported",
     "operation not permitted when stream is capturing"},
    {cudaErrorStreamCaptureInvalidated, "cudaErrorStreamCaptureInvalidated",
     "operation failed due to a previous error during capture"},
    {cudaErrorStreamCaptureMerge, "cudaErrorStreamCaptureMerge",
     "operation would result in a merge of separate capture sequences"},
    {cudaErrorStreamCaptureUnmatched, "cudaErrorStreamCaptureUnmatched",
     "capture was not ended in the same stream as it began"},
    {cudaErrorStreamCaptureUnjoined, "cudaErrorStreamCaptureUnjoined",
     "capturing stream has unjoined work"},
    {cudaErrorStreamCaptureIsolation, "cudaErrorStreamCaptureIsolation",
     "dependency created on uncaptured work in another stream"},
    {cudaErrorStreamCaptureImplicit, "cudaErrorStreamCaptureImplicit",
     "operation would make the legacy stream depend on a capturing blocking stream"},
    {cudaErrorCapturedEvent, "cudaErrorCapturedEvent",
     "operation not permitted on an event last recorded in a capturing stream"},
    {cudaErrorStreamCaptureWrongThread, "cudaErrorStreamCaptureWrongThread",
     "attempt to terminate a thread-local capture sequence from another thread"},
});

ErrorText text_of(cudaError_t error) {
  for (const ErrorText& text : error_texts) {
    if (text.error == error) return text;
  }
  return {error, "cudaErrorUnknown", "an injected error"};
}

/// Those of an H100, by which PyTorch sizes its launches.
cudaDeviceProp properties_of(int device) {
  cudaDeviceProp properties{};
  std::snprintf(properties.name, sizeof properties.name, "%s %d", sim::device_name, device);
  std::memcpy(&properties.uuid, sim::uuid_of(sim::installed_index(device)).data(),
              sizeof properties.uuid);
  properties.pciBusID = sim::installed_index(device);
  properties.major = 9;
  properties.totalGlobalMem = sim::memory_capacity();
  properties.multiProcessorCount = 132;
  properties.warpSize = 32;
  properties.maxThreadsPerBlock = 1024;
  properties.maxThreadsPerMultiProcessor = 2048;
  properties.maxBlocksPerMultiProcessor = 32;
  properties.sharedMemPerBlock = 49152;
  properties.sharedMemPerBlockOptin = properties.sharedMemPerMultiprocessor = 232448;
  properties.regsPerBlock = properties.regsPerMultiprocessor = 65536;
  properties.maxThreadsDim[0] = properties.maxThreadsDim[1] = 1024;
  properties.maxThreadsDim[2] = 64;
  properties.maxGridSize[0] = 2147483647;
  properties.maxGridSize[1] = properties.maxGridSize[2] = 65535;
  return properties;
}

int attribute_of(int device, cudaDeviceAttr attribute) {
  const cudaDeviceProp properties = properties_of(device);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return properties.major;
    case cudaDevAttrComputeCapabilityMinor: return properties.minor;
    case cudaDevAttrMultiProcessorCount: return properties.multiProcessorCount;
    case cudaDevAttrWarpSize: return properties.warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return properties.maxThreadsPerBlock;
    case cudaDevAttrMaxGridDimX: return properties.maxGridSize[0];
    case cudaDevAttrMaxSharedMemoryPerBlock: return static_cast<int>(properties.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
      return static_cast<int>(properties.sharedMemPerBlockOptin);
    case cudaDevAttrClockRate: return 1'000'000;  // In kHz: a cycle of _sleep is a nanosecond.
    case cudaDevAttrMemoryClockRate: return 2'619'000;
    default: sim::unmodelled("device attribute " + std::to_string(attribute));
  }
}

void enter_profiler_switch(const char* function, const void* caller) {
  if (sim::is_forked()) sim::violation(std::string(function) + " after fork");
  if (!sim::thread_context().is_current && !sim::is_in_torch(caller)) {
    sim::violation(std::string("a context was created by ") + function);
  }
  sim::log(function);
}

// PyTorch fetches dozens of driver functions at once, and calls few. Each that the driver lacks
// gets a stand-in of its own, so that it can give its name if it is called.
constexpr size_t max_stand_ins = 128;
std::array<const char*, max_stand_ins> stand_in_names;
std::atomic<size_t> stand_ins_taken = 0;

template <size_t... slots>
void* stand_in_for(const char* name, std::index_sequence<slots...>) {
  static constexpr std::array stand_ins = {+[] { sim::unmodelled(stand_in_names[slots]); }...};
  const size_t slot = stand_ins_taken++;
  if (slot >= max_stand_ins) sim::unmodelled(name);
  stand_in_names.at(slot) = sim::Function::named(name).name.c_str();
  return reinterpret_cast<void*>(stand_ins.at(slot));
}

void* driver_function(const char* name) {
  static void* const driver = ::dlopen("libcuda.so.1", RTLD_LAZY);
  if (driver == nullptr) sim::violation("libcuda.so.1 does not load");
  if (void* function = ::dlsym(driver, name)) return function;
  if (void* function = ::dlsym(driver, (std::string(name) + "_v2").c_str())) return function;
  return stand_in_for(name, std::make_index_sequence<max_stand_ins>());
}

}  // namespace

cudaError_t& sim::last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

/// How often this process has called a function of the runtime or the driver; all of them for "".
extern "C" long sim_calls(const char* function) {
  return *function == '\0' ? sim::Function::all_calls()
                           : sim::Function::named(function).calls.load();
}

cudaError_t cudaGetLastError() {
  static sim::Function& function = sim::Function::named(__func__);
  ++function.calls;
  return std::exchange(sim::last_error(), cudaSuccess);
}

cudaError_t cudaPeekAtLastError() {
  static sim::Function& function = sim::Function::named(__func__);
  ++function.calls;
  return sim::last_error();
}

const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).description; }

cudaError_t cudaDriverGetVersion(int* version) {
  ++sim::Function::named(__func__).calls;
  *version = sim::cuda_version;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  ++sim::Function::named(__func__).calls;
  *version = sim::cuda_version;
  return cudaSuccess;
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned,
                                             unsigned long long,
                                             cudaDriverEntryPointQueryResult* result) {
  return runtime_call<Context::untouched>(__func__, [&] {
    *function = driver_function(name);
    if (result != nullptr) *result = cudaDriverEntryPointSuccess;
  });
}

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call<Context::untouched>(__func__, [&] { *count = sim::visible_devices(); });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call<Context::untouched>(__func__,
                                          [&] { *device = sim::thread_context().device; });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call<Context::untouched>(__func__, [&] {
    if (!sim::is_device(device)) return cudaErrorInvalidDevice;
    // Since CUDA 12 this creates the context at once.
    sim::thread_context() = {.device = device};
    sim::use_context("cudaSetDevice");
    return cudaSuccess;
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return runtime_call<Context::untouched>(__func__, [&] {
    if (!sim::is_device(device)) return cudaErrorInvalidDevice;
    *properties = properties_of(device);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return runtime_call<Context::untouched>(__func__, [&] {
    if (!sim::is_device(device)) return cudaErrorInvalidDevice;
    *value = attribute_of(device, attribute);
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceGetPCIBusId(char* text, int length, int device) {
  return runtime_call<Context::untouched>(__func__, [&] {
    if (!sim::is_device(device)) return cudaErrorInvalidDevice;
    std::snprintf(text, static_cast<size_t>(length), "0000:%02X:00.0",
                  sim::installed_index(device));
    return cudaSuccess;
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int, int) {
  return runtime_call<Context::untouched>(__func__, [&] { *can = 0; });
}

cudaError_t cudaProfilerStart() {
  enter_profiler_switch(__func__, __builtin_return_address(0));
  return runtime_call(__func__, [] {});
}

cudaError_t cudaProfilerStop() {
  enter_profiler_switch(__func__, __builtin_return_address(0));
  return runtime_call(__func__, [] {});
}
