#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

std::string launch_advice(const LaunchHabits& habits) {
  const char* fewer = habits.has_fused_optimizer
                          ? "use torch.compile or CUDA graphs"
                          : "use torch.compile, a fused optimizer or CUDA graphs";
  if (habits.is_compiled)
    fewer =
        "replay the compiled code from CUDA graphs (mode=\"reduce-overhead\"), and remove graph "
        "breaks";
  if (habits.uses_graphs) fewer = "record the rest of the step in CUDA graphs too";
  if (habits.is_jax) fewer = "put more of the step under one jax.jit";
  return fmt::format("Launch fewer, larger kernels: raise the batch size, or {}.", fewer);
}

std::string advice_of(IdleReason reason, const LaunchHabits& habits) {
  switch (reason) {
    case IdleReason::loader:
      return "Load ahead in other processes, as a DataLoader's workers do (num_workers), and move "
             "decoding and augmentation there.";
    case IdleReason::loader_start:
      return "The time goes to starting the loader for an epoch: keep its workers "
             "(persistent_workers=True), or make the epochs longer.";
    case IdleReason::loader_without_workers:
      return "The loader has num_workers=0, so training stops for each batch: give it workers.";
    case IdleReason::loader_with_workers:
      return "The loader's workers do not keep up: raise num_workers if there are cores for them, "
             "or make a sample cheaper to load.";
    case IdleReason::value_read:
      return "Each read of a value, as by .item() or an if on a tensor, empties the GPU's queue. "
             "Keep such values on the GPU, and read them together and rarely.";
    case IdleReason::synchronize:
      return "Remove that synchronization, so that the host can work ahead. To time the GPU, use "
             "CUDA events.";
    case IdleReason::memory_release:
      return "Giving memory back to the driver waits for the GPU. Do not call empty_cache() in the "
             "loop; if memory is short, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.";
    case IdleReason::upload:
      return "Copy with non_blocking=True from pinned memory, or make the tensor on the GPU.";
    case IdleReason::pageable_upload:
      return "The source is pageable. Pin it (pin_memory=True) and copy with non_blocking=True, or "
             "make the tensor on the GPU.";
    case IdleReason::pinned_upload:
      return "The source is pinned already, so copy it with non_blocking=True.";
    case IdleReason::download:
      return "Keep the tensor on the GPU, or copy it into pinned memory with non_blocking=True and "
             "use it later.";
    case IdleReason::pinned_download:
      return "Keep the tensor on the GPU, or copy it with non_blocking=True and use it later.";
    case IdleReason::copy_behind_stalled_work:
      return "Keep that copy from blocking, with pinned memory and non_blocking=True. Work "
             "launched before it did not start either, so also look for what its stream waits for.";
    case IdleReason::small_launches: return launch_advice(habits);
    case IdleReason::host_work:
      return "Take that work out of the step, do it less often, or move it to another process.";
    case IdleReason::slow_launch:
      return "The launch call itself is slow. A kernel's first launch loads it, and a profiler "
             "slows the launch of a large graph: capture later steps, and compare with uncaptured "
             "ones.";
    case IdleReason::already_launched:
      return "The host was in time. Its stream waits for an event or a device that the trace "
             "lacks, or another process shares the GPU; between short kernels, it is the GPU's own "
             "latency.";
    case IdleReason::launch_not_traced:
      return "The trace lacks the launches, and so cannot say why. Record the CPU's activities "
             "too.";
    case IdleReason::profiler:
      return "That is the profiler's own work, or the loading of kernels at their first use. "
             "Capture later steps, or more.";
  }
  return "";
}

/// What follows "20 ms of that".
std::string cause_text(const GpuIdle& idle) {
  switch (idle.cause) {
    case IdleCause::data: return "is waiting for the loader";
    case IdleCause::sync: return "comes of the host's waiting for the GPU";
    case IdleCause::transfer: return "comes of blocking copies";
    case IdleCause::launch:
      return fmt::format("comes of many small launches, since the median kernel runs for only {}",
                         duration_text(idle.launches.median_kernel));
    case IdleCause::host: return "is the host's own work";
    case IdleCause::other: break;
  }
  return "is not the host's delay, as far as the trace shows";
}

/// " (12 ms of it: aten::stack in collate)", unless that is little of `whole`.
std::string source_text(const IdleSource& source, double whole) {
  const double time = Seconds(source.time).count();
  // The launches of a range are split by line, and so one source has only a part of the range's.
  const bool is_split = source.reason == IdleReason::small_launches && !source.place.file.empty();
  if (source.activity.empty() || time < whole / 10 || is_split) return "";
  const bool is_range = source.activity.starts_with("in ");
  return fmt::format(" ({}{})",
                     time < 0.95 * whole ? duration_text(time) + (is_range ? " " : " of it: ") : "",
                     sys::shortened(sys::printable(source.activity), 160));
}

}  // namespace

Words GpuIdle::words(const Match& match) const {
  const bool is_data = cause == IdleCause::data;
  const bool is_all = times[cause] >= 0.995 * idle.time;
  Words words{is_data ? "data" : "gpu-idle", "", source ? advice_of(source->reason, launches) : "",
              figures_of(idle)};
  if (is_data && is_all) {
    words.message =
        fmt::format("loading data costs {} of the run: the GPU waited for the loader for {}",
                    percent_text(match.cost), captured_text(idle, match.cost));
  } else {
    words.message =
        fmt::format("an idle GPU costs {} of the run: it had no work for {}; {} of that {}",
                    percent_text(match.cost), captured_text(idle, match.cost),
                    is_all ? "all" : duration_text(times[cause]), cause_text(*this));
    if (source) words.message += source_text(*source, times[cause]);
  }
  if (const std::optional<Gap>& gap = longest_gap)
    words.message += "; the longest gap is " + duration_text(gap->duration);
  if (may_be_overhead)
    words.message += "; with no steady step to compare, the capture's own part in this is unknown";
  words.evidence.push_back({"idle_cause", std::string(name_of(cause))});
  words.evidence.push_back({"idle_cause_ms", in_ms(times[cause])});
  return words;
}

}  // namespace profrun::analysis::rules
