#include "analysis/compare/equal_speed.hpp"

#include <algorithm>
#include <cmath>

#include "analysis/statistics.hpp"

namespace profrun::analysis {
namespace {

/// Between runs of equal code, on a shared machine.
constexpr double phases_may_differ = 0.07;

/// For each rank, the base's median of each phase.
using Usual = std::vector<stats::ByPhase<double>>;

/// The share of its busy time in which a turn had a CPU, or needed none.
double unqueued(const Turn& turn) {
  return turn.busy() > turn.queued ? 1 - turn.queued / turn.busy() : 1;
}

std::optional<Usual> usual_phases(const Side& base) {
  Usual usual(base.front().ranks.size());
  for (const Phase phase : compute_phases) {
    std::vector<std::vector<double>> times(usual.size());
    for (const RunDigest& run : base) {
      for (const JobStep& step : run.steps) {
        for (const Turn& turn : step.turns)
          times[turn.rank].push_back(turn.phases[phase] * unqueued(turn));
      }
    }
    for (size_t rank = 0; rank < usual.size(); ++rank) {
      usual[rank][phase] = times[rank].empty() ? 0 : median(times[rank]);
      if (usual[rank][phase] <= 0) return std::nullopt;
    }
  }
  return usual;
}

/// One side at equal speed, with the logarithms of the factors that were taken out.
struct Evened {
  Side runs;
  std::vector<double> factors;
  stats::ByPhase<std::vector<double>> by_phase;

  Evened(Side side, const Usual& usual) : runs(std::move(side)) {
    for (RunDigest& run : runs) {
      double stretch = 0;
      for (JobStep& step : run.steps) {
        stretch += even(step, run, usual) / static_cast<double>(run.steps.size());
      }
      for (auto& [name, time] : run.ranges) time /= stretch;
      run.missed_time /= stretch;
    }
  }

  /// Gives by how much the step had been stretched.
  double even(JobStep& step, const RunDigest& run, const Usual& usual) {
    // The last rank to be ready waits for the communication alone.
    float communication = step.turns.front().phases[Phase::wait];
    float longest = 0;
    double stretches = 0;
    for (Turn& turn : step.turns) {
      std::vector<double> ratios;
      ratios.reserve(compute_phases.size());
      for (const Phase phase : compute_phases) {
        ratios.push_back(turn.phases[phase] * unqueued(turn) / usual[turn.rank][phase]);
        by_phase[phase].push_back(std::log(std::max(ratios.back(), 1e-3)));
      }
      const double factor = median(ratios) > 0 ? median(ratios) : 1;
      const double share = run.cpu_shares[turn.rank];
      const auto scale = static_cast<float>(unqueued(turn) * (1 - share + share / factor));
      factors.push_back(std::log(factor));
      stretches += 1 / scale;
      communication = std::min(communication, turn.phases[Phase::wait]);
      turn.time = static_cast<float>(turn.busy()) * scale;
      for (float& phase : turn.phases) phase *= scale;
      longest = std::max(longest, turn.time);
    }
    for (Turn& turn : step.turns) {
      turn.phases[Phase::wait] = longest + communication - turn.time;
      turn.time = longest + communication;
    }
    return stretches / static_cast<double>(step.turns.size());
  }
};

/// How far the steps of one side differ from each other.
double scatter(const Side& side) {
  std::vector<double> times;
  for (const RunDigest& run : side) {
    for (const JobStep& step : run.steps) times.push_back(std::log(std::max(step.time(), 1e-12)));
  }
  return quantile(times, 0.8) - quantile(times, 0.2);
}

/// That looks like a slower processor, and a third phase that shrank. The probe tells which it was.
bool two_phases_grew(const Evened& before, const Evened& after, double probed) {
  std::array<double, compute_phases.size()> growth{};
  std::ranges::transform(compute_phases, growth.begin(), [&](Phase phase) {
    return mean(after.by_phase[phase]) - mean(before.by_phase[phase]);
  });
  std::ranges::sort(growth);
  const auto [least, middle, most] = growth;
  return middle - least > std::max(phases_may_differ, most - middle) &&
         probed < (least + middle) / 2;
}

/// Their logarithms.
std::vector<double> probes_of(const Side& side) {
  std::vector<double> probes;
  for (const RunDigest& run : side) {
    for (const JobStep& step : run.steps) {
      for (const Turn& turn : step.turns) {
        if (turn.probe > 0) probes.push_back(std::log(turn.probe));
      }
    }
  }
  return probes;
}

}  // namespace

Equalized equalize_speed(Side& base, Side& fresh) {
  const std::vector<double> probes_before = probes_of(base);
  const std::vector<double> probes_after = probes_of(fresh);
  if (probes_before.empty() || probes_after.empty()) return {};
  const double probed = mean(probes_after) - mean(probes_before);
  // The probe is not the job: it follows the job's speed only roughly, and less so the more it
  // swings.
  const double slack = 0.3 * std::abs(probed) +
                       0.75 * std::sqrt((variance(probes_before) + variance(probes_after)) / 2);
  // A job that depends on the processor shows it in steps that scatter.
  const double scattered = scatter(base) + scatter(fresh);
  const Equalized as_measured{.doubt =
                                  mean(base.front().cpu_shares) *
                                  std::expm1(std::min(std::abs(probed) + 2 * slack, scattered))};

  const auto differs = [&](const RunDigest& run) { return run.ranks != base.front().ranks; };
  if (std::ranges::any_of(base, differs) || std::ranges::any_of(fresh, differs)) return as_measured;
  const std::optional<Usual> usual = usual_phases(base);
  if (!usual) return as_measured;
  Evened before(base, *usual);
  Evened after(fresh, *usual);
  const double common = mean(after.factors) - mean(before.factors);
  if (std::abs(common - probed) > slack || scatter(before.runs) + scatter(after.runs) >= scattered)
    return as_measured;
  if (two_phases_grew(before, after, probed)) return as_measured;
  base = std::move(before.runs);
  fresh = std::move(after.runs);
  return {SpeedChange{std::expm1(common), std::expm1(slack)}, (std::abs(common) + slack) / 4};
}

}  // namespace profrun::analysis
