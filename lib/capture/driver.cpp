#include "capture/driver.hpp"

#include <algorithm>

#include "capture/device_wait.hpp"

namespace profrun::capture {
namespace {

/// `Function` is the type in the header. `name` is spelled out, since a macro there adds "_v2".
template <typename Function, typename... Arguments>
void call(const sys::Library& library, const char* name, Arguments... arguments) {
  Function* function = nullptr;
  library.require(name, function);
  if (const CUresult result = function(arguments...); result != CUDA_SUCCESS) {
    throw std::runtime_error(std::string(name) + " failed with CUDA error " +
                             std::to_string(result));
  }
}

}  // namespace

Driver::Driver(const sys::Library& library) : library_(library) {
  library.require("cuCtxGetCurrent", get_current_);
  library.require("cuDeviceGetCount", device_count_);
  library.require("cuDeviceGet", device_at_);
  library.require("cuDevicePrimaryCtxGetState", primary_state_);
}

std::optional<Driver> Driver::with_context(std::optional<int> device) {
  const auto library = sys::Library::mapped("libcuda.so");
  if (!library) return std::nullopt;
  Driver driver(*library);
  const std::vector<CUdevice> active = driver.active_devices();
  if (driver.current() == nullptr && active.empty()) return std::nullopt;
  if (CUdevice handle = 0; device && driver.device_at_(&handle, *device) == CUDA_SUCCESS &&
                           std::ranges::count(active, handle) > 0) {
    driver.job_device_ = handle;
  }
  return driver;
}

CUcontext Driver::current() const {
  CUcontext context = nullptr;
  return get_current_(&context) == CUDA_SUCCESS ? context : nullptr;
}

std::vector<CUdevice> Driver::active_devices() const {
  std::vector<CUdevice> devices;
  int count = 0;
  if (device_count_(&count) != CUDA_SUCCESS) return devices;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    CUdevice device = 0;
    unsigned flags = 0;
    int active = 0;
    if (device_at_(&device, ordinal) == CUDA_SUCCESS &&
        primary_state_(device, &flags, &active) == CUDA_SUCCESS && active != 0) {
      devices.push_back(device);
    }
  }
  return devices;
}

void Driver::in_primary_context(CUdevice device, const std::function<void()>& work) const {
  CUcontext context = nullptr;
  // The context is active already, so retaining it creates nothing.
  call<decltype(cuDevicePrimaryCtxRetain)>(library_, "cuDevicePrimaryCtxRetain", &context, device);
  call<decltype(cuCtxPushCurrent)>(library_, "cuCtxPushCurrent_v2", context);
  std::exception_ptr failure;
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  call<decltype(cuCtxPopCurrent)>(library_, "cuCtxPopCurrent_v2", &context);
  call<decltype(cuDevicePrimaryCtxRelease)>(library_, "cuDevicePrimaryCtxRelease_v2", device);
  if (failure) std::rethrow_exception(failure);
}

void Driver::synchronize() const {
  const auto wait = [&] { call<CUresult()>(library_, "cuCtxSynchronize"); };
  if (job_device_) return in_primary_context(*job_device_, wait);
  // The current context need not be a primary one.
  if (current() != nullptr) wait();
  for (const CUdevice device : active_devices()) in_primary_context(device, wait);
}

std::function<void()> Driver::synchronizer() const {
  return [driver = *this, context = current()] {
    if (context != nullptr)
      call<decltype(cuCtxPushCurrent)>(driver.library_, "cuCtxPushCurrent_v2", context);
    driver.synchronize();
  };
}

bool Driver::is_capturing_blocking_stream() const {
  CUresult (*is_capturing)(CUstream, CUstreamCaptureStatus*) = nullptr;
  if (current() == nullptr || !library_.find("cuStreamIsCapturing", is_capturing)) return false;
  // cuda.h promises that this error leaves the capture valid.
  CUstreamCaptureStatus status{};
  return is_capturing(CU_STREAM_LEGACY, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

void Driver::in_context(const std::function<void()>& work) const {
  if (job_device_) return in_primary_context(*job_device_, work);
  if (current() != nullptr) return work();
  const std::vector<CUdevice> devices = active_devices();
  if (devices.empty()) throw std::runtime_error(no_context);
  in_primary_context(devices.front(), work);
}

void Driver::start_profiler() const {
  call<decltype(cuProfilerStart)>(library_, "cuProfilerStart");
}

void Driver::stop_profiler() const { call<decltype(cuProfilerStop)>(library_, "cuProfilerStop"); }

std::string Driver::device_uuid(std::optional<int> ordinal) const {
  CUdevice device = 0;
  if (ordinal) {
    call<decltype(cuDeviceGet)>(library_, "cuDeviceGet", &device, *ordinal);
  } else {
    in_context([&] { call<CUresult(CUdevice*)>(library_, "cuCtxGetDevice", &device); });
  }
  CUuuid uuid{};
  call<CUresult(CUuuid*, CUdevice)>(library_, "cuDeviceGetUuid_v2", &uuid, device);
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text;
  for (size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    text += {digits[byte >> 4U], digits[byte & 15U]};
  }
  return text;
}

int Driver::major_version() const {
  int version = 0;
  call<decltype(cuDriverGetVersion)>(library_, "cuDriverGetVersion", &version);
  return version / 1000;
}

std::optional<std::string> device_uuid(std::optional<int> ordinal) {
  const auto driver = Driver::with_context();
  return driver ? std::optional(driver->device_uuid(ordinal)) : std::nullopt;
}

bool has_cuda_backends() { return true; }

bool has_cuda_context() { return Driver::with_context().has_value(); }

bool is_capturing_graph() {
  if (python::sees_graph_captures()) return python::is_capturing_graph();
  const auto driver = Driver::with_context();
  return driver && driver->is_capturing_blocking_stream();
}

std::function<void()> synchronizer_of_contexts() {
  const auto driver = Driver::with_context();
  return driver ? driver->synchronizer() : nullptr;
}

}  // namespace profrun::capture
