#include "capture/backend.hpp"

namespace profrun::capture {
namespace {

class TorchBackend : public Backend {
 public:
  TorchBackend(Framework& framework, const std::string& options, std::filesystem::path trace)
      : framework_(framework), trace_(std::move(trace)) {
    if (!framework_.has_torch()) throw NotReady("the process has not imported torch");
    if (framework_.is_profiling()) throw NotReady("the program is running its own profiler");
    framework_.start_torch(options);
  }

  void stop() override { framework_.stop_torch(trace_); }

 private:
  Framework& framework_;
  std::filesystem::path trace_;
};

}  // namespace

std::unique_ptr<Backend> start_torch(Framework& framework, const std::string& options,
                                     const std::filesystem::path& trace) {
  return std::make_unique<TorchBackend>(framework, options, trace);
}

}  // namespace profrun::capture
