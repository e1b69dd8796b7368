#include "capture/backend.hpp"

namespace profrun::capture {
namespace {

class JaxBackend : public Backend {
 public:
  JaxBackend(Framework& framework, std::filesystem::path trace)
      : framework_(framework), trace_(std::move(trace)) {
    // Its profiler would initialize JAX's devices, before the program has configured them.
    if (!framework_.has_jax()) throw NotReady("the process has not used JAX");
    if (framework_.is_profiling()) throw NotReady("the program is running its own profiler");
    framework_.start_jax();
  }

  void stop(bool /*is_gpu_idle*/) override { framework_.stop_jax(trace_); }

 private:
  Framework& framework_;
  std::filesystem::path trace_;
};

}  // namespace

std::unique_ptr<Backend> start_jax(Framework& framework, const std::filesystem::path& trace) {
  return std::make_unique<JaxBackend>(framework, trace);
}

}  // namespace profrun::capture
