// Takes the place of all CUDA code in a build without the toolkit.

#include "capture/device_wait.hpp"
#include "capture/nvtx.hpp"

namespace profrun::capture {
namespace {

constexpr const char* no_toolkit = "this profrun was built without the CUDA Toolkit";

}  // namespace

std::unique_ptr<Backend> start_cuda(DeviceWait&, bool) { throw std::runtime_error(no_toolkit); }
std::unique_ptr<Backend> start_cupti(DeviceWait&) { throw std::runtime_error(no_toolkit); }
std::function<void()> synchronizer_of_contexts() { return {}; }
void notice_exit() {}
std::optional<std::string> device_uuid(std::optional<int>) { return std::nullopt; }
bool has_cuda_backends() { return false; }
bool has_cuda_context() { return false; }
bool is_capturing_graph() { return python::is_capturing_graph(); }

namespace nvtx {

void push(const char*) {}
void pop() {}
void push_window() {}
void push_step(int64_t) {}
void pop_profrun_range() {}
void mark_rank(int) {}
uint64_t start(const char*) { return 0; }
void end(uint64_t) {}

}  // namespace nvtx
}  // namespace profrun::capture
