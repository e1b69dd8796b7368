#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

/// The device behind the doubles of the CUDA libraries. They abort on what would break a real job.
///
/// $FAKE_GPU_LOG names a file that gets a line for each call that matters.
/// $FAKE_GPU_FAIL makes calls fail, as in "cuptiSubscribe=39 cudaProfilerStop=999".
namespace fake {

inline constexpr int device_count = 2;

struct Work {
  enum class Kind { kernel, copy, peer_copy, fill } kind = Kind::kernel;
  std::string name;
  uint32_t device = 0;
  uint32_t stream = 7;
  uint64_t start = 0;  ///< On the wall clock.
  uint64_t end = 0;
  uint64_t bytes = 0;
  uint32_t correlation = 0;
  bool traced = false;  ///< Whether CUPTI was recording when it was launched.
};

struct Call {
  bool is_driver = false;
  uint32_t id = 0;
  uint32_t correlation = 0;
  uint64_t time = 0;
};

/// CUPTI's view of the device.
struct Listener {
  std::function<void(const Call&)> on_call;
  std::function<void(const Work&)> on_finished;
  std::function<bool()> is_recording;
};

void log(const std::string& line);
[[noreturn]] void violation(const std::string& what);
/// Logs the call, aborts after a fork, and gives the error that it is to fail with, or 0.
int enter(const char* function);
uint64_t now();

bool is_active(int device);
bool has_context();
/// The device of this thread's context, or -1.
int& current_device();

/// Work finishes only here.
void synchronize(int device);
std::vector<Work> take_unfinished();
Listener& listener();

}  // namespace fake

/// What a test program does in place of CUDA work.
extern "C" {
void fake_gpu_create_context(int device);
/// `how` is 0 for the runtime, 1 for the driver alone, and 2 for a graph of three such kernels.
void fake_gpu_launch(const char* name, int device, uint64_t nanoseconds, int how);
void fake_gpu_launch_many(const char* name, uint64_t count);
/// Work at given times. `kind` is a fake::Work::Kind.
void fake_gpu_replay(int kind, const char* name, int device, int stream, uint64_t start,
                     uint64_t end, uint64_t bytes);
void fake_gpu_capture_graph(int capturing);
void fake_gpu_log(const char* line);
}
