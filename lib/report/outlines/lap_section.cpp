#include <fmt/format.h>

#include "report/numbers.hpp"
#include "report/outlines/sections.hpp"
#include "report/stage_view.hpp"

namespace profrun::report {

void add_laps(Sections& sections, const stats::Run& run) {
  constexpr size_t max_rows = 50;
  constexpr size_t max_charts = 24;
  const auto has_laps = [](const auto& rank) {
    const stats::StageStats* fit = rank.second.stage(protocol::Stage::fit);
    return fit != nullptr && !fit->laps.empty();
  };
  const auto rank = std::ranges::find_if(run.ranks, has_laps);
  if (rank == run.ranks.end()) return;
  const std::vector<stats::Lap> laps =
      StageView(run, protocol::Stage::fit, *rank->second.stage(protocol::Stage::fit)).laps();
  Table table{
      .headings = {"Lap", "Steps", "Mean (ms)", "Last loss"},
      .note = fmt::format("Of rank {}. A new model or optimizer begins a lap.", rank->first)};
  ChartGrid grid;
  for (const stats::Lap& lap : laps) {
    if (table.rows.size() == max_rows) break;
    const std::string name = fmt::format("lap {}{}", table.rows.size() + 1,
                                         lap.is_side_trial ? ", on another thread" : "");
    const stats::MetricStats* loss = lap.metrics.find("loss");
    const double* last = loss != nullptr ? std::get_if<double>(&loss->last) : nullptr;
    table.rows.push_back(
        {name, std::to_string(lap.steps),
         lap.times.tally().count > 0 ? milliseconds(lap.times.tally().mean()) : "-",
         last != nullptr ? metric_text(*last) : "-"});
    if (!lap.loss.bins().empty() && grid.charts.size() < max_charts)
      grid.charts.push_back({"loss in " + name, lap.loss});
  }
  if (laps.size() > max_rows) table.note += " summary.json has the later ones.";
  sections.push_back({"laps", {std::move(table)}});
  if (!grid.charts.empty()) sections.back().blocks.emplace_back(std::move(grid));
}

}  // namespace profrun::report
