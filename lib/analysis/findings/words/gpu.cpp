#include <fmt/format.h>

#include <cmath>

#include "analysis/findings/words/phrases.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

std::string on_rank(const GpuTime& gpu) {
  return gpu.rank ? fmt::format(" on rank {}", *gpu.rank) : "";
}

/// The cost may be more or less than the share of the captured time, and then this says why.
std::string captured_text(const GpuTime& gpu, double cost) {
  std::string text =
      fmt::format("{} of the {} captured{}{}", duration_text(gpu.time), duration_text(gpu.captured),
                  gpu.lacks_first_step ? " after the first step" : "", on_rank(gpu));
  if (std::abs(gpu.time / gpu.captured - cost) < 0.02) return text;
  return fmt::format("{} ({}, before allowing for the capture's overhead and for other causes)",
                     text, percent_text(gpu.time / gpu.captured));
}

std::string throttling_advice(const std::set<std::string>& faults) {
  if (faults.empty()) {
    return "Compare its clocks, power limit and temperature with a peer's (nvidia-smi -q -d "
           "CLOCK,POWER,TEMPERATURE), and keep the job off that GPU until they agree.";
  }
  if (faults == std::set<std::string>{"lowered power limit"})
    return "The power limit is below the default (nvidia-smi -q -d POWER): have it raised.";
  return "Have the cooling and the power supply checked (nvidia-smi -q -d "
         "TEMPERATURE,PERFORMANCE), and keep the job off that GPU until then.";
}

std::vector<Figure> figures_of(const GpuTime& gpu) {
  return {{"time_ms", in_ms(gpu.time)}, {"captured_ms", in_ms(gpu.captured)}};
}

}  // namespace

Words AwaitedGpu::words(const Match& match) const {
  return {"straggler",
          fmt::format("the other GPUs wait for {}, costing {} of the run: communication with no "
                      "compute beside it took {}{}, and {}{}",
                      ranks_text(match.ranks), percent_text(match.cost), duration_text(most.time),
                      on_rank(most), duration_text(least.time), on_rank(least)),
          "Compare the kernels and the idle gaps there with those of a rank that waits.",
          figures_of(most)};
}

Words ExposedCommunication::words(const Match& match) const {
  return {"exposed-communication",
          fmt::format("communication that no compute hides costs {} of the run: {}{}",
                      percent_text(match.cost), captured_text(least, match.cost),
                      has_other_gpus ? ", and at least that share on the others" : ""),
          "Overlap it with compute (DDP's bucket_cap_mb, FSDP's prefetching, Megatron's --overlap "
          "options), or synchronize less often by accumulating gradients under no_sync().",
          figures_of(least)};
}

Words GpuIdle::words(const Match& match) const {
  std::string message = fmt::format("an idle GPU costs {} of the run: it had no work for {}",
                                    percent_text(match.cost), captured_text(idle, match.cost));
  if (const std::optional<Gap>& gap = longest_gap) {
    message += "; the longest gap is " + duration_text(gap->duration);
    if (!gap->host.empty()) message += " (the host: " + name_text(gap->host) + ")";
  }
  if (may_be_overhead)
    message += "; with no steady step to compare, the capture's own part in this is unknown";
  return {"gpu-idle", message,
          has_long_gaps
              ? "Take the host's work in the longest idle gaps out of the step, and with it calls "
                "such as .item() and .cpu() that wait for the GPU."
              : "The gaps are many and short, so launch fewer, larger kernels: raise the batch "
                "size, or use torch.compile or CUDA graphs.",
          figures_of(idle)};
}

Words Throttling::words(const Match& match) const {
  const std::string reasons = sys::joined({faults.begin(), faults.end()}, ", ");
  return {
      "throttling",
      fmt::format("throttling{} costs up to {} of the run: on {}, it held the GPU's clock as "
                  "much below {}, over {}",
                  reasons.empty() ? "" : " (" + reasons + ")", percent_text(match.cost),
                  ranks_text(match.ranks), is_against_peers ? "that of its peers" : "its maximum",
                  sys::counted(readings, "reading")),
      throttling_advice(faults),
      {{"reasons", reasons}, {"readings", readings}}};
}

}  // namespace profrun::analysis::rules
