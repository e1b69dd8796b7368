#include "analysis/job_profile.hpp"

#include "protocol/sampling.hpp"

namespace profrun::analysis {
namespace {

RankProfile profile_of(int rank, const stats::StageStats& stats, const stats::SteadySteps& steady) {
  const auto count = static_cast<double>(steady.count);
  RankProfile profile{.rank = rank,
                      .stats = &stats,
                      .steps = steady.count,
                      .time = steady.time / count,
                      .contended = steady.contended / count,
                      .slowest = steady.slowest};
  for (const protocol::PhaseTraits& row : protocol::phase_table) {
    // On a step with untimed waits, the compute phases hold some of the waiting.
    const bool needs_timed_waits = row.kind != PhaseKind::stall && steady.fully_timed_count > 0;
    profile.phases[row.phase] =
        needs_timed_waits
            ? steady.fully_timed_phases[row.phase] / static_cast<double>(steady.fully_timed_count)
            : steady.phases[row.phase] / count;
  }
  const double busy = profile.time - profile.phases.waiting() - profile.contended;
  if (const double running = steady.mean(&StepRecord::running); busy > running)
    profile.cpu_share = running / busy;
  return profile;
}

void add_sample(std::map<uint64_t, JobStep>& by_key, const std::vector<StepRecord>& sample,
                uint32_t rank) {
  for (const StepRecord& record : sample) {
    if (record.has_compiled) continue;
    JobStep& step = by_key[record.key()];
    step.step = record.step;
    step.device_times_lag = step.device_times_lag || record.device_times_lag;
    step.has_untimed_waits = step.has_untimed_waits || record.has_untimed_waits;
    // A step that was run again after a resume counts once.
    if (!step.ranks.empty() && step.ranks.back().rank == rank) step.ranks.pop_back();
    step.ranks.push_back({.rank = rank, .record = &record});
  }
}

}  // namespace

double RankProfile::range(const std::string& name) const {
  const stats::RangeStats* found = stats->ranges.find(name);
  // Ranges are host times, which say nothing of a step on a GPU.
  if (found == nullptr || stats->steady_steps == 0 || stats->host_times) return 0;
  return found->steady.count() / static_cast<double>(stats->steady_steps);
}

std::span<StepRecord> JobStep::copy_records() {
  auto copies = std::make_shared<std::vector<StepRecord>>();
  copies->reserve(ranks.size());
  for (RankStep& each : ranks) each.record = &copies->emplace_back(*each.record);
  copies_ = std::move(copies);
  return *copies_;
}

JobProfile::JobProfile(const stats::Run& run) {
  std::map<uint64_t, JobStep> by_key;
  uint64_t hash_limit = UINT64_MAX;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
    if (fit == nullptr) continue;
    auto steady_of_rank = fit->times.steady_steps(run.disturbances);
    if (steady_of_rank->count == 0) continue;
    const stats::SteadySteps& steady = *samples_.emplace_back(std::move(steady_of_rank));
    add_sample(by_key, steady.sample, static_cast<uint32_t>(ranks.size()));
    const RankProfile& profile = ranks.emplace_back(profile_of(number, *fit, steady));
    hash_limit = std::min(hash_limit, steady.hash_limit);
    steady_steps = std::max(steady_steps, steady.count);
    is_coupled |= profile.phases.waiting() > 0;
    uses_gpu |= !fit->device_is_cpu &&
                (fit->host_times || !fit->device_phases.empty() || rank.device.readings > 0);
  }
  for (const RankProfile& rank : ranks) {
    if (2 * rank.steps >= steady_steps) step_time = std::max(step_time, rank.time);
  }
  is_sampled = hash_limit < UINT64_MAX;
  for (auto& [key, step] : by_key) {
    if (protocol::sampling_hash(key) > hash_limit) continue;
    for (const RankStep& each : step.ranks)
      step.time = std::max(step.time, each.record->time.count());
    steps.push_back(std::move(step));
  }
}

}  // namespace profrun::analysis
