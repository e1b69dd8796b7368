#include "stats/lap_fold.hpp"

#include <ranges>

namespace profrun::stats {

Lap* begin_lap(const Run& run, StageStats& stats, bool is_side_trial, int64_t key) {
  constexpr size_t points_of_ended_laps = 64;
  if (stats.laps.empty()) {
    const Series* loss = (stats.automatic ? run.automatic_series : run.own_series).find("loss");
    stats.laps.push_back({.steps = stats.steps,
                          .times = stats.times.split(run.disturbances).steady,
                          .metrics = stats.metrics,
                          .loss = loss != nullptr ? *loss : Series()});
  }
  // One beyond the limit takes all later steps, and is in no report.
  if (stats.laps.size() > Lap::most) return nullptr;
  stats.laps.back().loss.thin(points_of_ended_laps);
  return &stats.laps.emplace_back(Lap{is_side_trial, key});
}

Lap* lap_of(StageStats& stats, uint32_t numbering) {
  for (Lap& lap : stats.laps | std::views::reverse) {
    if (!lap.is_side_trial && lap.key <= numbering) return &lap;
  }
  return nullptr;
}

void add_metric(Lap& lap, const protocol::Metric& metric, int64_t step) {
  constexpr size_t max_metrics = 64;
  if (lap.metrics.size() == max_metrics && lap.metrics.find(metric.name) == nullptr) return;
  lap.metrics[metric.name].add(metric.value, {step, Stage::fit, step});
  if (const auto* number = std::get_if<double>(&metric.value);
      number != nullptr && metric.name == "loss")
    lap.loss.add(step, *number);
}

}  // namespace profrun::stats
