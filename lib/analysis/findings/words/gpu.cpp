#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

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

const char* communication_advice(const ExposedCommunication& exposed) {
  const CollectiveRow& longest = exposed.longest;
  if (longest.kind == "send_recv" && !longest.group.empty())
    return "Most of it is in sends and receives. In a pipeline that is the bubble: use more "
           "micro-batches or an interleaved schedule, and even out the stages.";
  if (exposed.lateness > exposed.least.time / 2)
    return "The ranks take turns in being late: even out their batches, and look for stalls of "
           "their hosts.";
  if (exposed.hidden > exposed.least.time)
    return "Most communication overlaps with compute already. For the rest, send fewer bytes or "
           "less often, or compare the collectives' bus bandwidth with the links'.";
  if (longest.group.ends_with("_tp)") ||
      longest.group.find("TENSOR_MODEL_PARALLEL") != std::string::npos)
    return "Most of it is tensor parallelism's: keep that group on NVLink, make it smaller, or "
           "overlap it (async TP, Megatron's --tp-comm-overlap).";
  if (longest.kind == "all_to_all")
    return "Most of it is in all-to-alls: keep their group within a node, or split them so that "
           "compute runs beside the parts.";
  return "Overlap it with compute (DDP's bucket_cap_mb, FSDP's prefetching, Megatron's --overlap "
         "options), or synchronize less often by accumulating gradients under no_sync().";
}

}  // namespace

Words AwaitedGpu::words(const Match& match) const {
  std::string message = fmt::format(
      "the other GPUs wait for {}, costing {} of the run: in the same {}, waiting for a later rank "
      "took {}{}, and {}{}",
      match.ranks.empty() ? least.name : ranks_text(match.ranks), percent_text(match.cost),
      sys::counted(collectives, "collective"), duration_text(most.time), on_rank(most),
      duration_text(least.time), on_rank(least));
  if (more_compute >= match.cost / 2)
    message +=
        fmt::format(", whose GPU computes for {} more of its time", percent_text(more_compute));
  return {
      "straggler", message,
      "Give the ranks equal work, or check that GPU's clocks. profrun compare on the two traces "
      "shows which kernels differ.",
      figures_of(most)};
}

Words SlowLaunching::words(const Match& match) const {
  return {
      "gpu-idle",
      fmt::format("a host that cannot launch fast enough costs up to {} of the run: {} "
                  "launching work that the GPU finishes as it comes",
                  percent_text(match.cost), spending_text(match.ranks, time, step_time)),
      "Launch fewer, larger kernels: raise the batch size, or use torch.compile or CUDA graphs. "
      "A window (--start, --end) measures how much of that time the GPU is idle.",
      {{"time_ms", in_ms(time)}, {"step_time_ms", in_ms(step_time)}, {"idle_cause", "launch"}}};
}

Words ExposedCommunication::words(const Match& match) const {
  Words words{"exposed-communication",
              fmt::format("communication that no compute hides costs {} of the run: {}{}",
                          percent_text(match.cost), captured_text(least, match.cost),
                          has_other_gpus ? ", and at least that share on the others" : ""),
              communication_advice(*this), figures_of(least)};
  if (lateness > least.time / 2) {
    words.message += fmt::format("; {} of that is waiting for whichever rank comes last",
                                 duration_text(lateness.value_or(0)));
  }
  if (lateness) words.evidence.push_back({"lateness_ms", in_ms(*lateness)});
  return words;
}

Words Throttling::words(const Match& match) const {
  const std::string reasons = sys::joined({faults.begin(), faults.end()}, ", ");
  return {"throttling",
          fmt::format("throttling{} costs up to {} of the run: on {}, it held the GPU's clock {} "
                      "below {}, over {}",
                      reasons.empty() ? "" : " (" + reasons + ")", percent_text(match.cost),
                      ranks_text(match.ranks), percent_text(clock_lost),
                      is_against_peers ? "that of its peers" : "its maximum",
                      sys::counted(readings, "reading")),
          throttling_advice(faults),
          {{"reasons", reasons}, {"readings", readings}}};
}

}  // namespace profrun::analysis::rules
