#include "report/stage_view.hpp"

#include <algorithm>

namespace profrun::report {

std::vector<stats::Lap> StageView::laps() const {
  if (stats.laps.empty())
    return {{.steps = stats.steps, .times = times.typical(), .metrics = stats.metrics}};
  return {stats.laps.begin(),
          stats.laps.begin() + std::min<ptrdiff_t>(std::ssize(stats.laps), stats::Lap::most)};
}

std::optional<double> StageView::samples_per_second() const {
  if (!is_timed() || mean() <= Seconds{}) return std::nullopt;
  for (const auto& [name, metric] : stats.metrics) {
    if (name == "global_batch_size" && metric.finite > 0) return metric.mean() / mean().count();
  }
  if (stats.sampled_steps == 0) return std::nullopt;
  return static_cast<double>(stats.samples) / static_cast<double>(stats.sampled_steps) /
         mean().count();
}

std::optional<Seconds> StageView::unaccounted() const {
  Seconds rest = host_times().total();
  bool has_forward = false;
  for (const auto& [name, range] : stats.ranges) {
    if (!protocol::from_name<protocol::Phase>(name)) continue;
    if (!range.is_phase) return std::nullopt;
    rest -= range.total;
    has_forward = has_forward || name == name_of(protocol::Phase::forward);
  }
  return has_forward ? std::optional(std::max(rest, Seconds{})) : std::nullopt;
}

}  // namespace profrun::report
