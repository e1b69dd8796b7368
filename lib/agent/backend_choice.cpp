#include "agent/backend_choice.hpp"

namespace profrun::agent {
namespace {

using protocol::Backend;

StartedBackend choose(Backend wanted) {
  if (wanted != Backend::automatic) return {.kind = wanted, .reason = "chosen with --backend"};
  if (const auto tool = capture::nsight_tool()) {
    return {.kind = Backend::cuda, .reason = "the job runs under " + *tool};
  }
  if (capture::python::computes_with_jax())
    return {.kind = Backend::jax, .reason = "the job runs on JAX"};
  // torch comes before cupti, because Kineto's use of CUPTI is the one proven on hardware.
  if (capture::python::has_torch()) return {.kind = Backend::torch, .reason = "torch is loaded"};
  if (capture::has_cuda_context()) {
    return {.kind = Backend::cupti, .reason = "the process has a CUDA context, and no torch"};
  }
  return {.reason = "the process has neither torch nor a CUDA context", .retry = true};
}

std::string torch_options(const protocol::Settings& settings) {
  return std::string(settings.record_shapes ? "record_shapes " : "") +
         (settings.with_stack ? "with_stack " : "") + (settings.with_flops ? "with_flops " : "") +
         (settings.profile_memory ? "profile_memory" : "");
}

/// Kineto keeps CUPTI once torch.profiler has run, and then only torch.profiler can see the GPU.
void start_cupti_or_torch(StartedBackend& started, capture::DeviceWait& device) {
  try {
    started.backend = capture::start_cupti(device);
  } catch (const capture::CuptiTaken& error) {
    if (!capture::python::has_torch() || capture::nsight_tool()) throw;
    started = {.kind = Backend::torch,
               .reason = std::string("the cupti backend could not start: ") + error.what()};
  }
}

}  // namespace

StartedBackend start_backend(const protocol::Settings& settings, capture::DeviceWait& device,
                             const std::filesystem::path& torch_trace) {
  StartedBackend started{.kind = settings.backend};
  try {
    started = choose(settings.backend);
    if (started.kind == Backend::cupti) start_cupti_or_torch(started, device);
    if (started.kind == Backend::torch) {
      started.backend = capture::start_torch(device, torch_options(settings), torch_trace);
    } else if (started.kind == Backend::jax) {
      started.backend = capture::start_jax(torch_trace);
    } else if (started.kind == Backend::cuda) {
      started.backend = capture::start_cuda(device, settings.record_shapes);
    }
    return started;
  } catch (const std::exception& error) {
    return {.reason = "the " + std::string(name_of(started.kind)) +
                      " backend could not start: " + error.what(),
            .retry = dynamic_cast<const capture::NotReady*>(&error) != nullptr,
            .is_cupti_taken = dynamic_cast<const capture::CuptiTaken*>(&error) != nullptr,
            .is_device_blocked = dynamic_cast<const capture::DeviceBlocked*>(&error) != nullptr};
  }
}

}  // namespace profrun::agent
