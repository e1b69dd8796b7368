#include "analysis/findings/job_profile.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/statistics.hpp"
#include "protocol/sampling.hpp"

namespace profrun::analysis {
namespace {

RankProfile profile_of(int rank, const stats::StageStats& stats, const stats::SteadySteps& steady) {
  const auto count = static_cast<double>(steady.count);
  RankProfile profile{rank,
                      &stats,
                      steady.count,
                      steady.time / count,
                      steady.phases,
                      steady.running / count,
                      steady.contended / count,
                      steady.slowest};
  for (double& phase : profile.phases) phase /= count;
  if (steady.fully_timed_count == 0) return profile;
  // On the other steps, the passes hold some of the waiting.
  for (const Phase phase : {Phase::forward, Phase::backward, Phase::optimizer, Phase::wait}) {
    profile.phases[phase] =
        steady.fully_timed_phases[phase] / static_cast<double>(steady.fully_timed_count);
  }
  return profile;
}

/// What a value is when the processor is at its best; zero if it was never measured.
template <typename Value>
double best_of(const std::vector<JobStep>& steps, const Value& value) {
  std::vector<double> values;
  for (const JobStep& step : steps) {
    for (const Turn& turn : step.turns) {
      if (turn.probe > 0) values.push_back(value(turn));
    }
  }
  return values.empty() ? 0 : quantile(values, 0.05);
}

/// On a shared or hot machine, a core's speed swings by a third, for seconds at a time. That counts
/// only as far as two signs agree: all phases were slower alike, and so was the agent's probe.
void estimate_slowness(JobProfile& job) {
  const double best_probe = best_of(job.steps, [](const Turn& turn) { return turn.probe; });
  if (best_probe <= 0) return;
  stats::ByPhase<double> best{};
  for (const Phase phase : compute_phases) {
    best[phase] = best_of(job.steps, [&](const Turn& turn) { return turn.phases[phase]; });
    if (best[phase] <= 0) return;
  }
  double lost = 0;
  double time = 0;
  for (JobStep& step : job.steps) {
    for (Turn& turn : step.turns) {
      // Memory suffers more from a neighbour than the probe does.
      double factor = std::pow(turn.probe / best_probe, 3);
      for (const Phase phase : compute_phases)
        factor = std::min(factor, turn.phases[phase] / best[phase]);
      // Waiting for a CPU stretches all phases too, and is counted already.
      if (turn.busy() > 0) factor *= turn.unhindered() / turn.busy();
      const double share = job.ranks[turn.rank].cpu_share();
      if (factor > 1) turn.slowness = static_cast<float>(1 / (1 - share + share / factor));
    }
    lost += step.gain([](const Turn& turn) { return turn.busy() / turn.slowness; });
    time += step.time();
  }
  job.swing = time > 0 ? lost / time : 0;
}

}  // namespace

double RankProfile::cpu_share() const {
  const double own = time - phases[Phase::wait] - contended;
  return own > running ? running / own : 1;
}

double RankProfile::rest() const { return phases.rest_of(time); }

double RankProfile::range(const std::string& name) const {
  const stats::RangeStats* found = stats->ranges.find(name);
  // Ranges are host times, which say nothing of a step on a GPU.
  if (found == nullptr || stats->steady_steps == 0 || stats->host_times) return 0;
  return found->steady.count() / static_cast<double>(stats->steady_steps);
}

double Turn::busy() const { return std::max<double>(time - phases[Phase::wait], 0); }

double Turn::unhindered() const { return std::max(busy() - queued, 0.0) / slowness; }

double Turn::work() const {
  const double pauses = phases[Phase::data] + phases[Phase::gc] + phases[Phase::checkpoint];
  return busy() > pauses ? unhindered() * (1 - pauses / busy()) : 0;
}

double Turn::rest() const { return phases.rest_of(time); }

double JobStep::time() const { return std::ranges::max(turns, {}, &Turn::time).time; }

JobProfile::JobProfile(const stats::Run& run) {
  std::map<uint64_t, JobStep> by_key;
  unsigned halvings = 0;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
    const stats::SteadySteps steady =
        fit != nullptr ? fit->times.steady_steps(run.disturbances) : stats::SteadySteps{};
    if (steady.count == 0) continue;
    for (const stats::StepRecord& sample : steady.sample) {
      JobStep& step = by_key[sample.key()];
      step.step = sample.step;
      step.device_times_lag = step.device_times_lag || sample.device_times_lag;
      step.has_untimed_waits = step.has_untimed_waits || sample.has_untimed_waits;
      // A step that was run again after a resume counts once.
      if (!step.turns.empty() && step.turns.back().rank == ranks.size()) step.turns.pop_back();
      step.turns.push_back({static_cast<uint32_t>(ranks.size()),
                            static_cast<float>(sample.time.count()), sample.phases, sample.queued,
                            sample.probe, sample.during_reporting});
    }
    const RankProfile& profile = ranks.emplace_back(profile_of(number, *fit, steady));
    halvings = std::max(halvings, steady.halvings);
    steady_steps = std::max(steady_steps, steady.count);
    may_miss_waits = may_miss_waits || rank.attempts > 0;
    is_coupled = is_coupled || profile.phases[Phase::wait] > 0;
  }
  for (const RankProfile& rank : ranks) {
    if (2 * rank.steps >= steady_steps) step_time = std::max(step_time, rank.time);
  }
  is_sampled = halvings > 0;
  for (auto& [key, step] : by_key) {
    if (protocol::is_sampled(key, halvings)) steps.push_back(std::move(step));
  }
  estimate_slowness(*this);
}

std::vector<int> JobProfile::numbers(const std::vector<size_t>& indexes) const {
  std::vector<int> result;
  result.reserve(indexes.size());
  for (const size_t index : indexes) result.push_back(ranks[index].rank);
  return result;
}

}  // namespace profrun::analysis
