#include "analysis/findings/messages.hpp"

#include <fmt/format.h>

#include <cmath>

#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

struct Words {
  std::string_view cause;
  std::string message;
  std::string advice;
};

std::string part_name(const Difference& difference) {
  const auto& part = difference.part;
  if (const auto* range = std::get_if<std::string>(&part)) return name_text(*range);
  if (const auto* phase = std::get_if<Phase>(&part))
    return std::string(*phase == Phase::wait ? "wait for other ranks" : protocol::name_of(*phase));
  return std::get<Difference::Unnamed>(part) == Difference::Unnamed::whole_step
             ? "work"
             : "time outside the phases";
}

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

std::string growth_text(const SlowSteps& steps, const std::vector<int>& ranks) {
  if (!steps.growth) return "";
  return fmt::format("; on {}, the {} went from {} to {}", ranks_text(ranks),
                     part_name(*steps.growth), duration_text(steps.growth->elsewhere),
                     duration_text(steps.growth->here));
}

struct StallWords {
  std::string_view cause;
  std::string_view subject;
  std::string_view activity;
  std::string_view advice;
};

constexpr std::array stall_words = {
    StallWords{"data", "loading data", "waiting for batches",
               "Load ahead in more workers (num_workers, with persistent_workers=True), and move "
               "decoding and augmentation out of the loop."},
    StallWords{"gc", "Python's garbage collection", "in the collector",
               "Call gc.freeze() once the model and data are set up, and collect rarely, on the "
               "same step on every rank."},
    StallWords{
        "checkpoint", "checkpointing", "saving",
        "Save less often, or in the background with torch.distributed.checkpoint.async_save."},
    StallWords{"contention", "a busy host", "waiting for a CPU",
               "Stop other work on the host, or give the job more cores than it has busy threads: "
               "count the ranks, their OMP_NUM_THREADS and their loader workers."},
};

Words words_for(const Stall& stall, const Match& match) {
  const std::string_view cause = stall.phase ? protocol::name_of(*stall.phase) : "contention";
  const auto* const known = std::ranges::find(stall_words, cause, &StallWords::cause);
  const StallWords words =
      known != stall_words.end()
          ? *known
          : StallWords{cause, cause, "in it", "Do it less often, or outside the training loop."};
  std::string message = fmt::format(
      "{} costs {} of the run: {} {} {} of a {} step {}{}", words.subject, percent_text(match.cost),
      ranks_text(match.ranks), match.ranks.size() == 1 ? "spends" : "spend",
      duration_text(stall.time), duration_text(stall.step_time), words.activity,
      stall.others_wait ? ", while the others wait" : "");
  if (stall.stalled_steps > 0 && 2 * stall.stalled_steps <= stall.steps) {
    message +=
        fmt::format("; {} of {} {}steps stall, for {} each", stall.stalled_steps, stall.steps,
                    stall.is_sampled ? "sampled " : "", duration_text(stall.time_when_stalled));
  }
  if (stall.overlaps_other_stalls) message += "; other ranks stall meanwhile, so fix those too";
  return {cause, message, std::string(words.advice)};
}

std::string straggler_advice(const Straggler& slow, const std::vector<int>& ranks) {
  if (slow.is_throttled)
    return "The GPU there is throttled: start with its cooling and power limit.";
  const std::string& host = *slow.hosts.begin();
  if (ranks.size() == 1) {
    return fmt::format(
        "Capture it beside a fast rank (--ranks {},{}) and compare the operators in {}: more or "
        "larger ones mean uneven work, and the same ones slower mean {}.",
        ranks.front(), slow.other_rank, part_name(slow.difference),
        slow.job_has_other_hosts ? "a faulty device or host (" + host + ")" : "a slow device");
  }
  return fmt::format(
      "If they form a pipeline stage, give it fewer layers; otherwise run without {}.",
      slow.job_has_other_hosts && slow.hosts.size() == 1 ? "their host, " + host : "their devices");
}

Words words_for(const Straggler& slow, const Match& match) {
  const bool one = match.ranks.size() == 1;
  const std::string range =
      slow.range
          ? fmt::format(" (the range {}: {} against {})", part_name(*slow.range),
                        duration_text(slow.range->here), duration_text(slow.range->elsewhere))
          : "";
  return {"straggler",
          fmt::format("{} {}, costing {} of the run: {} {} takes {} a step, against {} "
                      "elsewhere{}, and {} slowest on {} of the steps",
                      ranks_text(match.ranks), one ? "is a straggler" : "are stragglers",
                      percent_text(match.cost), one ? "its" : "their", part_name(slow.difference),
                      duration_text(slow.difference.here), duration_text(slow.difference.elsewhere),
                      range, one ? "it is" : "they are", percent_text(slow.slowest_share)),
          straggler_advice(slow, match.ranks)};
}

Words words_for(const Imbalance& uneven, const Match& match) {
  return {
      "imbalance",
      fmt::format("the ranks' work is uneven, costing {} of the run: the slowest rank's {} takes "
                  "{}, against a mean of {}, and no rank is the slowest on over {} of the steps",
                  percent_text(match.cost), part_name(uneven.difference),
                  duration_text(uneven.difference.here), duration_text(uneven.difference.elsewhere),
                  percent_text(uneven.slowest_share)),
      "Give the ranks batches of equal cost, by packing sequences or grouping samples by length."};
}

Words words_for(const AwaitedGpu& gpus, const Match& match) {
  return {
      "straggler",
      fmt::format("the other GPUs wait for {}, costing {} of the run: communication with no "
                  "compute beside it took {}{}, and {}{}",
                  ranks_text(match.ranks), percent_text(match.cost), duration_text(gpus.most.time),
                  on_rank(gpus.most), duration_text(gpus.least.time), on_rank(gpus.least)),
      "Compare the kernels and the idle gaps there with those of a rank that waits."};
}

Words words_for(const ExposedCommunication& exposed, const Match& match) {
  return {"exposed-communication",
          fmt::format("communication that no compute hides costs {} of the run: {}{}",
                      percent_text(match.cost), captured_text(exposed.least, match.cost),
                      exposed.has_other_gpus ? ", and at least that share on the others" : ""),
          "Overlap it with compute (DDP's bucket_cap_mb, FSDP's prefetching, Megatron's --overlap "
          "options), or synchronize less often by accumulating gradients under no_sync()."};
}

Words words_for(const GpuIdle& gpu, const Match& match) {
  std::string message = fmt::format("an idle GPU costs {} of the run: it had no work for {}",
                                    percent_text(match.cost), captured_text(gpu.idle, match.cost));
  if (const std::optional<Gap>& gap = gpu.longest_gap) {
    message += "; the longest gap is " + duration_text(gap->duration);
    if (!gap->host.empty()) message += " (the host: " + name_text(gap->host) + ")";
  }
  if (gpu.may_be_overhead)
    message += "; with no steady step to compare, the capture's own part in this is unknown";
  return {"gpu-idle", message,
          gpu.has_long_gaps
              ? "Take the host's work in the longest idle gaps out of the step, and with it calls "
                "such as .item() and .cpu() that wait for the GPU."
              : "The gaps are many and short, so launch fewer, larger kernels: raise the batch "
                "size, or use torch.compile or CUDA graphs."};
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

Words words_for(const Throttling& gpu, const Match& match) {
  const std::string faults = sys::joined({gpu.faults.begin(), gpu.faults.end()}, ", ");
  return {"throttling",
          fmt::format("throttling{} costs up to {} of the run: on {}, it held the GPU's clock as "
                      "much below {}, over {}",
                      faults.empty() ? "" : " (" + faults + ")", percent_text(match.cost),
                      ranks_text(match.ranks),
                      gpu.is_against_peers ? "that of its peers" : "its maximum",
                      sys::counted(gpu.readings, "reading")),
          throttling_advice(gpu.faults)};
}

Words words_for(const Slowdown& slower, const Match& match) {
  const SlowSteps& steps = slower.steps;
  return {"slowdown",
          fmt::format("steps have been slower since {}step {}, costing {} of the run: they took {} "
                      "before, and {} at the end{}",
                      steps.is_sampled ? "about " : "", steps.first, percent_text(match.cost),
                      duration_text(steps.usual_time), duration_text(steps.time),
                      growth_text(steps, match.ranks)),
          "Run with --capture-slow, or capture one window before that step and one after it with "
          "profrun ctl start, and compare their operators."};
}

Words words_for(const NonFinite& values, const Match& match) {
  const protocol::Stage stage = values.first.stage;
  return {
      "non-finite",
      fmt::format("{} became NaN or infinite at {}step {}, first on {}; in all, {} of its {} there",
                  name_text(values.metric),
                  stage == protocol::Stage::fit ? "" : std::string(protocol::name_of(stage)) + " ",
                  values.first.step, ranks_text(match.ranks), values.count,
                  sys::counted(values.values, "value")),
      "Run up to that step again under torch.autograd.detect_anomaly(), and check its batch, "
      "the learning rate and the loss scale."};
}

}  // namespace

Finding finding_of(const Match& match) {
  auto [cause, message, advice] =
      std::visit([&](const auto& evidence) { return words_for(evidence, match); }, match.evidence);
  return {{cause}, match.ranks, match.cost, std::move(message), std::move(advice)};
}

std::string all_clear_text(const NoCause& evidence) {
  if (const std::optional<int64_t>& steps = evidence.too_few_steps) {
    return fmt::format(
        "no verdict on speed: that takes {} timed training steps outside captures and after "
        "the first, and there {} {}",
        JobProfile::min_steady_steps, *steps == 1 ? "is" : "are", *steps);
  }
  if (evidence.slowdown) {
    const auto& [ranks, cost, steps] = *evidence.slowdown;
    return fmt::format(
        "no steady cause was found, but a slow spell in {}steps {}-{} cost {} of the run: they "
        "took "
        "{}, against {}{}",
        steps.is_sampled ? "about " : "", steps.first, steps.last, percent_text(cost),
        duration_text(steps.time), duration_text(steps.usual_time), growth_text(steps, ranks));
  }
  if (evidence.cost_of_slow_steps >= min_cost) {
    return fmt::format(
        "no steady cause was found, but single slow steps cost {} of the run; the reports list the "
        "slowest",
        percent_text(evidence.cost_of_slow_steps));
  }
  return fmt::format("no cause was found that costs {:.0f}% of the run or more{}", 100 * min_cost,
                     evidence.lacks_phases ? ", though the steps have no phases to judge by" : "");
}

std::string capture_warning(const Match& slowdown) {
  return "the capture itself may have left the job slower: " + finding_of(slowdown).message;
}

std::string processor_text(double cost) {
  return fmt::format(
      "the processor's own speed varied, as on a shared or hot machine: at its best "
      "throughout, the run would have been {} shorter",
      percent_text(cost));
}

}  // namespace profrun::analysis::rules
