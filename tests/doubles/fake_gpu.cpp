#include "fake_gpu.hpp"

#include <cupti.h>
#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <ranges>
#include <utility>

namespace fake {
namespace {

struct Device {
  bool active = false;
  uint64_t busy_until = 0;
  std::vector<Work> unfinished;
};

struct State {
  std::mutex mutex;
  std::array<Device, device_count> devices;
  pid_t owner = 0;
  bool capturing_graph = false;
  uint32_t correlation = 0;
  Listener listener;
};

State& state() {
  static auto* const instance = new State;
  return *instance;
}

uint32_t announce(bool is_driver, uint32_t id) {
  const Call call{is_driver, id, ++state().correlation, now()};
  if (listener().on_call) listener().on_call(call);
  return call.correlation;
}

void queue(Work work) {
  work.traced = listener().is_recording && listener().is_recording();
  const std::lock_guard lock(state().mutex);
  Device& device = state().devices.at(work.device);
  if (!device.active) violation("work on a device without a context");
  device.busy_until = std::max(device.busy_until, work.end);
  device.unfinished.push_back(std::move(work));
}

}  // namespace

void log(const std::string& line) {
  const char* path = std::getenv("FAKE_GPU_LOG");
  if (path == nullptr) return;
  const int fd = ::open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
  const std::string text = line + "\n";
  if (::write(fd, text.data(), text.size()) < 0) std::abort();
  ::close(fd);
}

void violation(const std::string& what) {
  std::fprintf(stderr, "fake GPU: %s\n", what.c_str());
  std::abort();
}

int enter(const char* function) {
  if (state().owner != 0 && state().owner != ::getpid())
    violation(std::string(function) + " after fork");
  log(function);
  const char* failures = std::getenv("FAKE_GPU_FAIL");
  const std::string all = std::string(" ") + (failures != nullptr ? failures : "");
  const std::string key = std::string(" ") + function + "=";
  const size_t at = all.find(key);
  return at == std::string::npos ? 0 : std::stoi(all.substr(at + key.size()));
}

uint64_t now() {
  return static_cast<uint64_t>(
      std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count());
}

bool is_active(int device) { return state().devices.at(static_cast<size_t>(device)).active; }
bool has_context() { return is_active(0) || is_active(1); }

int& current_device() {
  thread_local int device = -1;
  return device;
}

void synchronize(int device) {
  if (state().capturing_graph) violation("synchronizing while a graph is being captured");
  std::unique_lock lock(state().mutex);
  const auto finished =
      std::exchange(state().devices.at(static_cast<size_t>(device)).unfinished, {});
  lock.unlock();
  if (!listener().on_finished) return;
  // A device reports in no particular order.
  for (const Work& work : finished | std::views::reverse) listener().on_finished(work);
}

std::vector<Work> take_unfinished() {
  const std::lock_guard lock(state().mutex);
  std::vector<Work> all;
  for (Device& device : state().devices) {
    for (Work& work : device.unfinished) {
      if (work.traced) all.push_back(work);
      work.traced = false;
    }
  }
  return all;
}

Listener& listener() { return state().listener; }

}  // namespace fake

void fake_gpu_create_context(int device) {
  fake::state().owner = ::getpid();
  fake::state().devices.at(static_cast<size_t>(device)).active = true;
  fake::current_device() = device;
}

void fake_gpu_launch(const char* name, int device, uint64_t nanoseconds, int how) {
  fake::announce(false, CUPTI_RUNTIME_TRACE_CBID_cudaGetDevice_v3020);
  const uint32_t correlation =
      how == 1 ? fake::announce(true, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel)
               : fake::announce(false, how == 2 ? CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000
                                                : CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000);
  for (int kernel = 0; kernel < (how == 2 ? 3 : 1); ++kernel) {
    const uint64_t start = std::max(
        fake::now() + 2000, fake::state().devices.at(static_cast<size_t>(device)).busy_until);
    fake::queue({.name = name != nullptr ? name : "",
                 .device = static_cast<uint32_t>(device),
                 .start = start,
                 .end = start + nanoseconds,
                 .correlation = correlation});
  }
}

void fake_gpu_launch_many(const char* name, uint64_t count) {
  for (uint64_t launched = 1; launched <= count; ++launched) {
    fake_gpu_launch(name, 0, 10, 0);
    if (launched % 1000 == 0) fake::synchronize(0);
  }
}

void fake_gpu_replay(int kind, const char* name, int device, int stream, uint64_t start,
                     uint64_t end, uint64_t bytes) {
  fake::queue({static_cast<fake::Work::Kind>(kind), name, static_cast<uint32_t>(device),
               static_cast<uint32_t>(stream), start, end, bytes, ++fake::state().correlation});
}

void fake_gpu_capture_graph(int capturing) { fake::state().capturing_graph = capturing != 0; }

void fake_gpu_log(const char* line) { fake::log(line); }
