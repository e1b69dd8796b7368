#include "analysis/findings/step_spread.hpp"

#include <numeric>

#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {

std::vector<StepSpread> step_spreads(const Input& input) {
  std::vector<StepSpread> spreads;
  if (!input.job.can_be_judged() || input.run.has_separate_trainings) return spreads;
  for (const JobStep& step : input.job.steps) {
    if (step.records.size() < 2 || step.device_times_lag || step.has_untimed_waits) continue;
    StepSpread spread{&step, &*std::ranges::max_element(step.records, {}, &StepRecord::work),
                      step.mean(&StepRecord::work)};
    // Unless the others were seen to wait or to finish sooner, the slowest rank's extra work may be
    // a wait that the agent missed, for a rank that loads or saves.
    const double busier_by = spread.slowest->busy() - step.mean(&StepRecord::busy);
    if (input.job.may_miss_waits && busier_by < spread.gap() / 2)
      spread.mean_work = spread.slowest->work();
    spreads.push_back(spread);
  }
  if (std::ssize(spreads) < JobProfile::min_steady_steps) spreads.clear();
  return spreads;
}

std::vector<double> steady_excess(const Input& input, const std::vector<StepSpread>& spreads) {
  std::vector<double> excess(input.job.ranks.size());
  for (const StepSpread& spread : spreads) {
    const double mean_work = spread.step->mean(&StepRecord::work);
    for (const StepRecord& record : spread.step->records)
      excess[record.rank_index] +=
          (record.work() - mean_work) / static_cast<double>(spreads.size());
  }
  return excess;
}

bool has_uneven_batches(const Input& input, const std::vector<StepSpread>& spreads) {
  constexpr double min_correlation = 0.9;
  std::vector<std::vector<double>> forward(input.job.ranks.size());
  std::vector<std::vector<double>> backward(forward.size());
  for (const StepSpread& spread : spreads) {
    for (const StepRecord& record : spread.step->records) {
      forward[record.rank_index].push_back(record.phases[Phase::forward] / record.slowness);
      backward[record.rank_index].push_back(record.phases[Phase::backward] / record.slowness);
    }
  }
  std::vector<double> correlations;
  for (size_t rank = 0; rank < forward.size(); ++rank) {
    if (!forward[rank].empty()) correlations.push_back(correlation(forward[rank], backward[rank]));
  }
  return !correlations.empty() && median(correlations) >= min_correlation;
}

GapCost::GapCost(const std::vector<double>& gaps, const std::vector<StepSpread>& spreads,
                 double cap_quantile) {
  const double cap = quantile(gaps, cap_quantile);
  double time = 0;
  double capped_time = 0;
  double capped_gaps = 0;
  for (size_t i = 0; i < gaps.size(); ++i) {
    time += spreads[i].step->time();
    capped_gaps += std::min(gaps[i], cap);
    capped_time += spreads[i].step->time() - std::max(gaps[i] - cap, 0.0);
  }
  if (capped_time <= 0) return;
  total = std::accumulate(gaps.begin(), gaps.end(), 0.0) / time;
  recurring = capped_gaps / capped_time;
}

}  // namespace profrun::analysis::rules
