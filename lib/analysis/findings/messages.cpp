#include "analysis/findings/messages.hpp"

#include <fmt/format.h>

#include "analysis/findings/words/phrases.hpp"
#include "sys/text.hpp"

namespace profrun::analysis::rules {
namespace {

std::string slow_steps_text(double cost, const std::optional<Period>& period) {
  if (!period)
    return fmt::format("single slow steps cost {} of the run; the reports list the slowest",
                       percent_text(cost));
  return fmt::format("single slow steps cost {} of the run: {} stalls for {}", percent_text(cost),
                     period_text(*period), duration_text(period->time));
}

}  // namespace

Finding finding_of(const Match& match) {
  Words words =
      std::visit([&](const auto& evidence) { return evidence.words(match); }, match.evidence);
  if (match.is_joint) words.message += "; other ranks stall meanwhile, so fix those too";
  if (!match.where.empty())
    words.message += fmt::format("; {} at {}", words.first_place, place_text(match.where.front()));
  return {.cause = {words.cause},
          .ranks = match.ranks,
          .cost = match.cost,
          .message = std::move(words.message),
          .advice = std::move(words.advice),
          .where = match.where,
          .evidence = std::move(words.evidence)};
}

std::string all_clear_text(const NoCause& evidence) {
  if (const std::optional<int64_t>& steps = evidence.too_few_steps) {
    return fmt::format(
        "no verdict on speed: that takes {} timed training steps outside captures and after "
        "the first, and there {} {}",
        JobProfile::min_steady_steps, *steps == 1 ? "is" : "are", *steps);
  }
  if (const std::optional<int64_t>& steps = evidence.steps_until_failure)
    return "no verdict on speed: the job failed after only " + sys::counted(*steps, "step");
  if (evidence.slowdown && evidence.slowdown->cost >= evidence.cost_of_slow_steps / 2) {
    const auto& [ranks, cost, steps] = *evidence.slowdown;
    return fmt::format(
        "no steady cause was found, but a slow spell in {}steps {}-{} cost {} of the run: they "
        "took {}, against {}{}",
        steps.is_sampled ? "about " : "", steps.first, steps.last, percent_text(cost),
        duration_text(steps.time), duration_text(steps.usual_time), growth_text(steps, ranks));
  }
  if (evidence.cost_of_slow_steps >= min_cost)
    return "no steady cause was found, but " +
           slow_steps_text(evidence.cost_of_slow_steps, evidence.period);
  return fmt::format("no cause was found that costs {:.0f}% of the run or more{}", 100 * min_cost,
                     evidence.lacks_phases ? ", though the steps have no phases to judge by" : "");
}

std::string unexplained_text(double cost, const std::optional<Period>& period) {
  return "beyond these causes, " + slow_steps_text(cost, period);
}

std::string top_place_text(const Place& place, bool is_of_steps) {
  return fmt::format("the largest part of {} is at {}: about {}",
                     is_of_steps ? "a step" : "the run", place_text(place),
                     percent_text(place.share));
}

std::vector<std::string> debug_warnings(const stats::Run& run, const Matches& matches) {
  std::vector<std::string> warnings;
  for (const auto& [fact, name] :
       {std::pair{&stats::Facts::anomaly_detection, "autograd's anomaly detection"},
        {&stats::Facts::launch_blocking, "CUDA_LAUNCH_BLOCKING=1"},
        {&stats::Facts::distributed_debug, "TORCH_DISTRIBUTED_DEBUG=DETAIL"}}) {
    if (fact == &stats::Facts::anomaly_detection &&
        std::ranges::any_of(matches, &Match::is<AnomalyDetection>))
      continue;
    std::vector<int> ranks;
    for (const auto& [number, rank] : run.ranks) {
      if (rank.facts.*fact == 1) ranks.push_back(number);
    }
    if (!ranks.empty())
      warnings.push_back(
          fmt::format("{}: {} is on, which slows every step by an amount that was not measured",
                      ranks_text(ranks), name));
  }
  return warnings;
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
