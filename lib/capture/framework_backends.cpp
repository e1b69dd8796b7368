// The profilers of torch and JAX, which the Python package runs.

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

/// A profiler that has started, and exports its trace as it stops.
class FrameworkBackend : public Backend {
 public:
  FrameworkBackend(const char* stop_request, std::filesystem::path trace)
      : stop_request_(stop_request), trace_(std::move(trace)) {}

  void stop(bool /*is_gpu_idle*/) override { python::ask(stop_request_, trace_); }

 private:
  const char* stop_request_;
  std::filesystem::path trace_;
};

}  // namespace

std::unique_ptr<Backend> start_torch(DeviceWait& device, const std::string& options,
                                     const std::filesystem::path& trace) {
  if (!python::has_torch()) throw NotReady("the process has not imported torch");
  if (python::is_profiling()) throw NotReady("the program is running its own profiler");
  device.wait_before_start();
  auto backend = std::make_unique<FrameworkBackend>("stop_torch", trace);
  python::ask("start_torch", options);
  skip_kineto_exit_in_forked_children();
  return backend;
}

std::unique_ptr<Backend> start_jax(const std::filesystem::path& trace) {
  // Its profiler would initialize JAX's devices, before the program has configured them.
  if (!python::has_jax()) throw NotReady("the process has not used JAX");
  if (python::is_profiling()) throw NotReady("the program is running its own profiler");
  auto backend = std::make_unique<FrameworkBackend>("stop_jax", trace);
  python::ask("start_jax");
  return backend;
}

}  // namespace profrun::capture
