#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <span>

#include "protocol/phases.hpp"
#include "report/outlines/sections.hpp"

namespace profrun::report {
namespace {

using analysis::RankProfile;
using protocol::Seconds;

constexpr size_t max_bars = 32;
constexpr size_t max_marked_windows = 200;

StepRanges captured_steps(const stats::Run& run) {
  std::set<StepRanges::value_type> all;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (all.size() < max_marked_windows) all.emplace(window.start(), window.end());
    }
  }
  return {all.begin(), all.end()};
}

void add_phase_chart(Sections& sections, const std::vector<RankProfile>& ranks) {
  if (std::ranges::all_of(ranks, [](const RankProfile& rank) { return rank.rest() >= rank.time; }))
    return;
  BarChart chart{.label = "Phases by rank"};
  for (const protocol::PhaseTraits& phase : protocol::phase_table)
    chart.parts.push_back({phase.name, phase.color});
  chart.parts.push_back({"rest", "#6b7280"});

  const size_t ranks_per_bar = (ranks.size() + max_bars - 1) / max_bars;
  for (size_t first = 0; first < ranks.size(); first += ranks_per_bar) {
    const auto group =
        std::span(ranks).subspan(first, std::min(ranks_per_bar, ranks.size() - first));
    const RankProfile& busiest = *std::ranges::max_element(group, {}, [](const RankProfile& rank) {
      return rank.time - rank.phases[protocol::Phase::wait];
    });
    chart.bars.push_back(
        {fmt::format("rank {}", busiest.rank), {busiest.phases.begin(), busiest.phases.end()}});
    chart.bars.back().seconds.push_back(busiest.rest());
  }
  const bool on_device = std::ranges::any_of(
      ranks, [](const RankProfile& rank) { return !rank.stats->device_phases.empty(); });
  chart.note = fmt::format(
      "The mean step of the steady state, {}.",
      on_device ? fmt::format("timed on the {} where it can be", ranks.front().stats->device_name())
                : "in host time");
  if (ranks_per_bar > 1)
    chart.note += fmt::format(" Each bar is the busiest of {} ranks.", ranks_per_bar);
  sections.push_back({"Phases", {std::move(chart)}});
}

void add_step_charts(Sections& sections, const stats::Run& run, const StepRanges& captured) {
  LineChart times{.label = "Step time",
                  .captured = captured,
                  .unit = LineChart::Unit::seconds,
                  .note = "Over all ranks, without the first step."};
  HeatMap work{.label = "Work by rank and step",
               .note = "Each step's time without the waiting for other ranks."};
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
    if (fit == nullptr || fit->time_series.bins().empty()) continue;
    times.series += fit->time_series;
    // A step whose waits were not timed has no known work.
    if (!fit->busy_series.bins().empty()) work.ranks.emplace_back(number, &fit->busy_series);
  }
  if (!times.series.bins().empty()) sections.push_back({times.label, {times}});
  if (work.ranks.size() > 1) sections.push_back({work.label, {work}});
}

void add_gpu_chart(Sections& sections, const std::vector<AnalysedWindow>& windows) {
  // The colors are Okabe and Ito's, which color-blind readers can tell apart.
  BarChart chart{.label = "GPU time",
                 .parts = {{"compute", "#0072b2"},
                           {"communication", "#d55e00"},
                           {"copies", "#e69f00"},
                           {"idle", "#b9c0c8"}},
                 .note = "Communication and copies count where no compute ran beside them."};
  for (const AnalysedWindow& window : windows) {
    const auto& gpu = window.analysis->gpu;
    if (!gpu) continue;
    if (chart.bars.size() == max_bars) {
      chart.note += " The ranks' text reports have the other windows.";
      break;
    }
    const analysis::GpuTotals& all = gpu->totals;
    BarChart::Bar& bar = chart.bars.emplace_back(BarChart::Bar{window.name});
    for (const Seconds time : {all.compute, all.exposed_communication,
                               all.busy - all.compute - all.exposed_communication, all.idle()}) {
      bar.seconds.push_back(time.count());
    }
  }
  if (!chart.bars.empty()) sections.push_back({chart.label, {chart}});
}

void add_metric_charts(Sections& sections, const char* title,
                       const stats::ByName<stats::Series>& metrics, const StepRanges& captured) {
  ChartGrid grid;
  for (const auto& [name, series] : metrics) {
    grid.charts.push_back({name, series, captured});
    if (std::ranges::any_of(series.bins(), [](const auto& bin) { return bin.has_non_finite; }))
      grid.note = "A red mark is a NaN or an infinity.";
  }
  if (!grid.charts.empty()) sections.push_back({title, {std::move(grid)}});
}

}  // namespace

void add_charts(Sections& sections, const Assessment& assessment) {
  const StepRanges captured = captured_steps(assessment.run);
  add_phase_chart(sections, assessment.diagnosis.ranks);
  add_step_charts(sections, assessment.run, captured);
  add_gpu_chart(sections, assessment.analysed_windows());
  const stats::Run& run = assessment.run;
  add_metric_charts(sections, "Metrics",
                    run.own_series.empty() ? run.automatic_series : run.own_series, captured);
  add_metric_charts(sections, "Validation, by training step", run.validation_series, {});
}

}  // namespace profrun::report
