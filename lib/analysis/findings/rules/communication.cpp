#include "analysis/findings/steady_samples.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {
namespace {

/// Every distributed job spends some time in its collectives.
constexpr double min_transfer_cost = 0.2;

}  // namespace

/// The cost is, on each step, the least that any rank waited: the rest is waiting for that rank.
Matches communication(const Input& input) {
  const JobProfile& job = input.job;
  const bool has_all_ranks = input.run.is_whole_job && input.run.missing_ranks().empty() &&
                             !input.run.has_separate_trainings;
  if (!job.can_be_judged() || job.ranks.size() < 2 || !has_all_ranks ||
      std::ranges::any_of(input.earlier, &Match::is<ExposedCommunication>)) {
    return {};
  }
  std::vector<double> least_waits;
  for (const JobStep& step : job.steps) {
    if (step.records.size() < job.ranks.size() || step.has_untimed_waits) continue;
    const auto waiting = [](const StepRecord& record) { return record.phases.waiting(); };
    least_waits.push_back(waiting(std::ranges::min(step.records, {}, waiting)));
  }
  std::vector<int> ranks;
  std::ranges::transform(job.ranks, std::back_inserter(ranks), &RankProfile::rank);
  if (std::ssize(least_waits) < JobProfile::min_steady_steps ||
      steady_weight(input, ranks).count <= 0)
    return {};

  // Every stage of a pipeline waits for its neighbours, and that is no transfer.
  const auto is_waiting = [](const SampleKey& key) {
    return is_steady(key) && key.phase == Phase::wait;
  };
  const auto is_pipelined = [&](const SampleKey& key) {
    return is_steady(key) && input.stacks[key.stack].has(point_to_point);
  };
  if (samples_of(input, ranks, is_pipelined).total.count > 0) return {};
  // The median, since ranks that stall in turn within a step all wait in it.
  const double time = std::min(median(least_waits), mean(least_waits));
  const double cost = std::min(time / job.step_time, 1.0);
  // Ranks without a CPU hold up each other's collectives.
  if (!(cost - contention_cost(job) >= min_transfer_cost)) return {};

  Transfer transfer{time, job.step_time};
  const stats::Facts& facts = input.run.ranks.at(ranks.front()).facts;
  if (facts.collectives_per_second && facts.collective_bytes_per_second) {
    transfer.collectives = *facts.collectives_per_second * job.step_time;
    transfer.bytes = *facts.collective_bytes_per_second * job.step_time;
  }
  return {
      {ranks, cost, transfer, places_of(input.stacks, samples_of(input, ranks, is_waiting), cost)}};
}

}  // namespace profrun::analysis::rules
