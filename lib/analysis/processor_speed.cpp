#include "analysis/processor_speed.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"

namespace profrun::analysis {
namespace {

using Runs = std::vector<RunSteps*>;
using Phases = std::vector<Phase>;

/// With fewer, a change in one phase cannot be told from a change of speed.
constexpr size_t min_compute_phases = 3;
/// How far the phases' speeds differ between runs of equal code, on a shared machine.
constexpr double phases_may_differ = 0.07;

template <typename Visit>
void for_each_rank_step(const Runs& runs, const Visit& visit) {
  for (const RunSteps* run : runs) {
    for (const JobStep& step : run->steps) std::ranges::for_each(step.ranks, visit);
  }
}

/// What a value is when the processor is at its best; zero if there is no probe.
template <typename Value>
double best_of(const std::vector<JobStep>& steps, const Value& value) {
  std::vector<double> values;
  for (const JobStep& step : steps) {
    for (const RankStep& each : step.ranks) {
      if (each.record->probe > 0) values.push_back(std::invoke(value, *each.record));
    }
  }
  return values.empty() ? 0 : quantile(values, 0.05);
}

/// Each rank's phases when the processor is at its best. A slow processor stretches all phases
/// alike. So a rank whose phases are not in the others' proportions, such as a pipeline's stage,
/// has other work, and is measured against its own best.
std::vector<stats::ByPhase<double>> best_by_rank(const JobProfile& job, const Phases& phases,
                                                 const stats::ByPhase<double>& best) {
  constexpr double max_disproportion = 2;
  std::vector<stats::ByPhase<double>> own(job.ranks.size());
  for (const Phase phase : phases) {
    std::vector<std::vector<double>> times(own.size());
    for (const JobStep& step : job.steps) {
      for (const RankStep& each : step.ranks)
        times[each.rank].push_back(each.record->phases[phase]);
    }
    for (size_t rank = 0; rank < own.size(); ++rank)
      own[rank][phase] = times[rank].empty() ? 0 : quantile(times[rank], 0.05);
  }
  for (stats::ByPhase<double>& rank : own) {
    const std::vector<double> ratios =
        to_vector(phases, [&](Phase phase) { return rank[phase] / best[phase]; });
    const auto [least, most] = std::ranges::minmax(ratios);
    if (least <= 0 || most <= max_disproportion * least) rank = best;
  }
  return own;
}

/// The share of its busy time in which a step had a CPU, or needed none.
double unqueued(const StepRecord& record) {
  return record.busy() > record.queued ? 1 - record.queued / record.busy() : 1;
}

/// The base's usual speed.
struct Reference {
  explicit Reference(const Runs& base) : medians(base.front()->ranks.size()) {
    for (const Phase phase : stats::phases_of<PhaseKind::compute>) {
      std::vector<std::vector<double>> times(medians.size());
      for_each_rank_step(base, [&](const RankStep& each) {
        times[each.rank].push_back(each.record->phases[phase] * unqueued(*each.record));
      });
      for (size_t rank = 0; rank < medians.size(); ++rank)
        medians[rank][phase] = times[rank].empty() ? 0 : median(times[rank]);
      if (std::ranges::all_of(medians, [&](const auto& rank) { return rank[phase] > 0; }))
        phases.push_back(phase);
    }
  }

  std::vector<stats::ByPhase<double>> medians;  ///< For each rank.
  Phases phases;                                ///< The compute phases that all ranks have.
};

/// A copy of one side at the reference speed, with the logarithms of the factors taken out.
struct Rescaled {
  Rescaled(const Runs& side, const Reference& reference) {
    copies.reserve(side.size());
    for (const RunSteps* original : side) {
      RunSteps& run = copies.emplace_back(*original);
      runs.push_back(&run);
      run.stretch = 0;
      for (JobStep& step : run.steps)
        run.stretch += rescale(step, run, reference) / static_cast<double>(run.steps.size());
    }
  }

  /// Returns the factor by which the step had been stretched.
  double rescale(JobStep& step, const RunSteps& run, const Reference& reference) {
    const std::span<StepRecord> records = step.copy_records();
    // The last rank to be ready waits only for the transfer.
    double transfer = records.front().phases.waiting();
    double stretches = 0;
    for (size_t index = 0; StepRecord & record : records) {
      const uint32_t rank = step.ranks[index++].rank;
      std::vector<double> ratios;
      for (const Phase phase : reference.phases) {
        ratios.push_back(record.phases[phase] * unqueued(record) / reference.medians[rank][phase]);
        log_ratios[phase].push_back(std::log(std::max(ratios.back(), 1e-3)));
      }
      const double factor = median(ratios) > 0 ? median(ratios) : 1;
      const double share = run.cpu_shares[rank];
      const auto scale = static_cast<float>(unqueued(record) * (1 - share + share / factor));
      log_factors.push_back(std::log(factor));
      stretches += 1 / scale;
      transfer = std::min(transfer, record.phases.waiting());
      record.time = Seconds(record.busy() * scale);
      for (const protocol::PhaseTraits& row : protocol::phase_table)
        record.phases[row.phase] *= row.kind == PhaseKind::wait ? 0 : scale;
    }
    const Seconds time = std::ranges::max(records, {}, &StepRecord::time).time + Seconds(transfer);
    step.time = time.count();
    for (StepRecord& record : records) {
      record.phases[Phase::wait] = static_cast<float>((time - record.time).count());
      record.time = time;
    }
    return stretches / static_cast<double>(records.size());
  }

  void replace(const Runs& side) {
    for (size_t i = 0; i < side.size(); ++i) *side[i] = std::move(copies[i]);
  }

  std::vector<RunSteps> copies;
  Runs runs;  ///< Points to `copies`.
  std::vector<double> log_factors;
  stats::ByPhase<std::vector<double>> log_ratios;
};

/// How far the steps of one side differ from each other.
double scatter(const Runs& side) {
  std::vector<double> times;
  for (const RunSteps* run : side) {
    for (const JobStep& step : run->steps) times.push_back(std::log(std::max(step.time, 1e-12)));
  }
  return quantile(times, 0.8) - quantile(times, 0.2);
}

/// Code that slows most phases looks like a slower processor and one phase that shrank. The probe's
/// change, `probed`, tells which it was.
bool most_phases_grew(const Rescaled& before, const Rescaled& after, const Phases& phases,
                      double probed) {
  const std::vector<double> growth = to_vector(phases, [&](Phase phase) {
    return mean(after.log_ratios[phase]) - mean(before.log_ratios[phase]);
  });
  const auto [least, most] = std::ranges::minmax(growth);
  const double middle = median(growth);
  return middle - least > std::max(phases_may_differ, most - middle) &&
         probed < (least + middle) / 2;
}

std::vector<double> log_probes(const Runs& side) {
  std::vector<double> probes;
  if (std::ranges::any_of(side, &RunSteps::uses_gpu)) return probes;
  for_each_rank_step(side, [&](const RankStep& each) {
    if (each.record->probe > 0) probes.push_back(std::log(each.record->probe));
  });
  return probes;
}

}  // namespace

double mark_slow_processor(JobProfile& job) {
  if (job.uses_gpu) return 0;
  const double best_probe = best_of(job.steps, &StepRecord::probe);
  if (best_probe <= 0) return 0;
  stats::ByPhase<double> best{};
  Phases phases;
  for (const Phase phase : stats::phases_of<PhaseKind::compute>) {
    best[phase] = best_of(job.steps, [&](const StepRecord& each) { return each.phases[phase]; });
    if (best[phase] > 0) phases.push_back(phase);
  }
  if (phases.size() < min_compute_phases) return 0;
  const std::vector<stats::ByPhase<double>> bests = best_by_rank(job, phases, best);
  double lost = 0;
  double time = 0;
  for (JobStep& step : job.steps) {
    double latest = 0;
    double latest_at_best = 0;
    for (RankStep& each : step.ranks) {
      const StepRecord& record = *each.record;
      // Cubed, since work on memory suffers more from a busy neighbour than the probe does.
      double factor = std::pow(record.probe / best_probe, 3);
      for (const Phase phase : phases)
        factor = std::min(factor, record.phases[phase] / bests[each.rank][phase]);
      // Waiting for a CPU stretches all phases too, and is counted as contention.
      factor *= record.busy() > 0 ? unqueued(record) : 1;
      const double share = job.ranks[each.rank].cpu_share;
      if (factor > 1) each.slowness = static_cast<float>(1 / (1 - share + share / factor));
      latest = std::max(latest, record.busy());
      latest_at_best = std::max(latest_at_best, record.busy() / each.slowness);
    }
    lost += latest - latest_at_best;
    time += step.time;
  }
  return time > 0 ? lost / time : 0;
}

Equalized equalize_speed(const Runs& base, const Runs& fresh) {
  const std::vector<double> probes_before = log_probes(base);
  const std::vector<double> probes_after = log_probes(fresh);
  if (probes_before.empty() || probes_after.empty()) return {};
  const double probed = mean(probes_after) - mean(probes_before);
  // The probe follows the job's speed only roughly, and less so the more it swings.
  const double slack = 0.3 * std::abs(probed) +
                       0.75 * std::sqrt((variance(probes_before) + variance(probes_after)) / 2);
  // A job that depends on the processor shows it in steps that scatter.
  const double scattered = scatter(base) + scatter(fresh);
  const Equalized as_measured{.uncertainty =
                                  mean(base.front()->cpu_shares) *
                                  std::expm1(std::min(std::abs(probed) + 2 * slack, scattered))};

  const auto differs = [&](const RunSteps* run) { return run->ranks != base.front()->ranks; };
  if (std::ranges::any_of(base, differs) || std::ranges::any_of(fresh, differs)) return as_measured;
  const Reference reference(base);
  if (reference.phases.size() < min_compute_phases) return as_measured;
  Rescaled before(base, reference);
  Rescaled after(fresh, reference);
  const double common = mean(after.log_factors) - mean(before.log_factors);
  if (std::abs(common - probed) > slack ||
      scatter(before.runs) + scatter(after.runs) >= scattered ||
      most_phases_grew(before, after, reference.phases, probed)) {
    return as_measured;
  }
  before.replace(base);
  after.replace(fresh);
  return {SpeedChange{std::expm1(common), std::expm1(slack)}, (std::abs(common) + slack) / 4};
}

}  // namespace profrun::analysis
