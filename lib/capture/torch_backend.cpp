#include <unistd.h>

#include <cstdio>
#include <cstdlib>

#include "capture/device_wait.hpp"

namespace profrun::capture {
namespace {

/// Once Kineto has started, its exit handlers wait for a thread that a forked child does not have.
/// Handlers run in reverse order, so ours ends such a child before Kineto's can run.
void skip_kineto_exit_in_forked_children() {
  static pid_t started_in = 0;
  if (started_in != 0) return;
  started_in = ::getpid();
  ::on_exit(
      [](int status, void*) {
        if (::getpid() == started_in) return;
        std::fflush(nullptr);
        ::_exit(status);
      },
      nullptr);
}

class TorchBackend : public Backend {
 public:
  TorchBackend(Framework& framework, DeviceWait& device, const std::string& options,
               std::filesystem::path trace)
      : framework_(framework), trace_(std::move(trace)) {
    if (!framework_.has_torch()) throw NotReady("the process has not imported torch");
    if (framework_.is_profiling()) throw NotReady("the program is running its own profiler");
    device.wait_before_start();
    framework_.start_torch(options);
    skip_kineto_exit_in_forked_children();
  }

  void stop(bool /*is_gpu_idle*/) override { framework_.stop_torch(trace_); }

 private:
  Framework& framework_;
  std::filesystem::path trace_;
};

}  // namespace

std::unique_ptr<Backend> start_torch(Framework& framework, DeviceWait& device,
                                     const std::string& options,
                                     const std::filesystem::path& trace) {
  return std::make_unique<TorchBackend>(framework, device, options, trace);
}

}  // namespace profrun::capture
