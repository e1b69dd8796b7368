#include "capture/torch_runtime.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <string>

#include "sys/library.hpp"

namespace profrun::capture {
namespace {

constexpr int not_ready = 600;
constexpr int device_to_host = 2;
constexpr int device_to_device = 3;
constexpr unsigned non_blocking = 1;

}  // namespace

TorchRuntime::TorchRuntime() {
  // A symbol search in libc10 continues in the libraries that it links, so it finds torch's own
  // runtime, and never another package's copy.
  std::string prefix = "cuda";
  auto torch = sys::Library::mapped("libc10_cuda");
  if (!torch) {
    prefix = "hip";
    torch = sys::Library::mapped("libc10_hip");
  }
  if (!torch) throw std::runtime_error("torch has no libc10_cuda");
  const auto require = [&](const char* name, auto& function) {
    torch->require((prefix + name).c_str(), function);
  };
  require("GetDevice", get_device_);
  require("SetDevice", set_device_);
  require("DeviceSynchronize", device_synchronize_);
  require("GetLastError", get_last_error_);
  require("StreamIsCapturing", stream_is_capturing_);
  require("EventCreateWithFlags", event_create_);
  require("EventRecord", event_record_);
  require("EventQuery", event_query_);
  require("EventElapsedTime", event_elapsed_time_);
  require("StreamCreateWithFlags", stream_create_);
  require("StreamQuery", stream_query_);
  require("Malloc", malloc_);
  require("HostAlloc", host_alloc_);
  require("MemcpyAsync", memcpy_async_);
}

void TorchRuntime::check(int error, const char* function) const {
  if (error == 0) return;
  get_last_error_();
  throw std::runtime_error(std::string(function) + " failed with CUDA error " +
                           std::to_string(error));
}

int TorchRuntime::current_device() const {
  int device = 0;
  check(get_device_(&device), "cudaGetDevice");
  return device;
}

void TorchRuntime::synchronize(int device) const {
  check(set_device_(device), "cudaSetDevice");
  check(device_synchronize_(), "cudaDeviceSynchronize");
}

bool TorchRuntime::is_capturing(Stream stream) const {
  int status = 0;
  if (stream_is_capturing_(stream, &status) == 0) return status != 0;
  get_last_error_();
  return true;
}

TorchRuntime::Event TorchRuntime::create_event() const {
  Event event = nullptr;
  check(event_create_(&event, 0), "cudaEventCreateWithFlags");
  return event;
}

void TorchRuntime::record(Event event, Stream stream) const {
  check(event_record_(event, stream), "cudaEventRecord");
}

bool TorchRuntime::is_ready(int error, const char* function) const {
  if (error == not_ready) {
    get_last_error_();
    return false;
  }
  check(error, function);
  return true;
}

bool TorchRuntime::is_done(Event event) const {
  return is_ready(event_query_(event), "cudaEventQuery");
}

std::chrono::nanoseconds TorchRuntime::between(Event first, Event second) const {
  float milliseconds = 0;
  check(event_elapsed_time_(&milliseconds, first, second), "cudaEventElapsedTime");
  // Events of two streams may have been reached in the other order.
  return std::chrono::nanoseconds(std::llround(std::max(milliseconds * 1e6, 0.0)));
}

TorchRuntime::Stream TorchRuntime::create_stream() const {
  Stream stream = nullptr;
  check(stream_create_(&stream, non_blocking), "cudaStreamCreateWithFlags");
  return stream;
}

bool TorchRuntime::is_idle(Stream stream) const {
  return is_ready(stream_query_(stream), "cudaStreamQuery");
}

void* TorchRuntime::allocate(size_t bytes) const {
  void* memory = nullptr;
  check(malloc_(&memory, bytes), "cudaMalloc");
  return memory;
}

void TorchRuntime::copy_on_device(void* target, const void* source, size_t bytes,
                                  Stream stream) const {
  check(memcpy_async_(target, source, bytes, device_to_device, stream), "cudaMemcpyAsync");
}

void* TorchRuntime::allocate_pinned(size_t bytes) const {
  void* memory = nullptr;
  check(host_alloc_(&memory, bytes, 0), "cudaHostAlloc");
  return memory;
}

void TorchRuntime::copy_to_pinned(void* target, const void* source, size_t bytes,
                                  Stream stream) const {
  check(memcpy_async_(target, source, bytes, device_to_host, stream), "cudaMemcpyAsync");
}

}  // namespace profrun::capture
