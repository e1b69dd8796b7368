#include "report/summary_tables.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "report/trace_sections.hpp"

namespace profrun::report {
namespace {

using protocol::Phase;
using protocol::Stage;
using Cells = std::vector<std::string>;

Cells times_row(int rank, const StageView& view) {
  Cells cells = {std::to_string(rank), std::to_string(view.stats.steps)};
  if (!view.is_timed()) return cells;
  const stats::Distribution& times = view.times.typical();
  for (const Seconds time : {view.mean(), times.percentile(50), times.percentile(95),
                             times.percentile(99), times.max()}) {
    cells.push_back(milliseconds(time));
  }
  return cells;
}

/// The GPU's, if the rank has one. Empty if the rank has no phases.
Cells phases_row(int rank, const StageView& view) {
  const stats::StageStats& stats = view.stats;
  const int64_t steps = view.is_on_device() ? stats.device_timed_steps : stats.steps;
  const auto per_step = [&](Seconds total) {
    return milliseconds(total / static_cast<double>(std::max<int64_t>(steps, 1)));
  };
  Cells cells(protocol::names_of<Phase>.size() + 2, "-");
  Seconds in_phases{};
  const auto add_all = [&](const auto& totals) {
    for (const auto& [name, each] : totals) {
      const auto phase = protocol::from_name<Phase>(name);
      if (!phase) continue;
      cells.front() = std::to_string(rank);
      cells[static_cast<size_t>(*phase) + 1] = per_step(each.total);
      in_phases += each.total;
    }
  };
  if (view.is_on_device()) {
    add_all(stats.device_phases);
    cells.back() = per_step(std::max(view.times.total() - in_phases, Seconds{}));
  } else {
    add_all(stats.ranges);
    if (const auto rest = view.unaccounted()) cells.back() = per_step(*rest);
  }
  return cells.front() != "-" ? cells : Cells();
}

void add_stage(std::vector<TitledTable>& exhibits, const stats::Run& run, Stage stage) {
  Table times({"Rank", "Steps", "Mean (ms)", "p50", "p95", "p99", "Max"});
  Cells headings = {"Rank"};
  for (const std::string_view name : protocol::names_of<Phase>) headings.emplace_back(name);
  headings.emplace_back("rest");
  Table phases(headings);
  bool all_steady = true;
  bool on_device = false;
  bool has_untimed_waits = false;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* stats = rank.stage(stage);
    if (stats == nullptr) continue;
    const StageView view(run, stage, *stats);
    all_steady = all_steady && view.is_steady();
    on_device = on_device || view.is_on_device();
    has_untimed_waits = has_untimed_waits || stats->steps_with_untimed_waits > 0;
    times.add(times_row(number, view));
    if (Cells row = phases_row(number, view); !row.empty()) phases.add(std::move(row));
  }
  if (times.empty()) return;
  const std::string name(name_of(stage));
  exhibits.push_back({name + " steps", std::move(times),
                      all_steady ? "Times are of the steady state."
                                 : "Times cover all steps where a rank has no steady state."});
  if (phases.empty()) return;
  std::string note = on_device
                         ? "Milliseconds a step, over all steps: the GPU's, on ranks that have one."
                         : "Host milliseconds a step, over all steps.";
  if (has_untimed_waits) note += " Waits were sampled, so the passes hold some of the waiting.";
  exhibits.push_back({name + " phases", std::move(phases), std::move(note)});
}

}  // namespace

std::vector<TitledTable> stage_exhibits(const stats::Run& run) {
  std::vector<TitledTable> exhibits;
  for (size_t stage = 0; stage < protocol::names_of<Stage>.size(); ++stage) {
    add_stage(exhibits, run, static_cast<Stage>(stage));
  }
  return exhibits;
}

std::optional<TitledTable> slowest_exhibit(const std::vector<analysis::SlowStep>& steps) {
  if (steps.empty()) return std::nullopt;
  std::vector<size_t> shown;
  const bool has_range =
      std::ranges::any_of(steps, [](const auto& step) { return step.sample.range_time > 0; });
  Cells headings = {has_range ? "Step (its longest range)" : "Step", "Rank", "Time"};
  for (size_t phase = 0; phase < protocol::names_of<Phase>.size(); ++phase) {
    const auto has_it = [&](const analysis::SlowStep& step) {
      return step.sample.phases[phase] >= 5e-6;
    };
    if (std::ranges::none_of(steps, has_it)) continue;
    shown.push_back(phase);
    headings.emplace_back(protocol::names_of<Phase>[phase]);
  }
  const bool has_rest = !shown.empty();
  const bool has_queue =
      std::ranges::any_of(steps, [](const auto& step) { return step.sample.queued > 0; });
  if (has_rest) headings.emplace_back("rest");
  if (has_queue) headings.emplace_back("No CPU");
  Table table(headings);
  const auto cell = [](double seconds) { return fmt::format("{:.2f}", seconds * 1e3); };
  for (const auto& [rank, step, range] : steps) {
    std::string name = std::to_string(step.step);
    if (step.range_time > 0)
      name += fmt::format(" ({}: {})", analysis::name_text(range), cell(step.range_time));
    Cells cells = {name, std::to_string(rank), cell(step.time.count())};
    for (const size_t phase : shown) cells.push_back(cell(step.phases[phase]));
    if (has_rest) cells.push_back(cell(step.phases.rest_of(step.time.count())));
    if (has_queue) cells.push_back(cell(step.queued));
    table.add(std::move(cells));
  }
  return TitledTable{
      "slowest steps", std::move(table),
      std::string("Milliseconds, in the steady state.") +
          (has_queue ? " The time with no CPU to run on is a part of the phases." : "")};
}

std::vector<TitledTable> window_exhibits(const stats::Run& run, const Traces& traces) {
  Table windows({"Trace", "Rank", "Steps", "Backend"});
  Table gpus(totals_headings("Rank, steps"));
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      const TraceOutcome& outcome = outcome_of(traces, window);
      const std::string steps = steps_text(window.start(), window.end());
      windows.add({outcome.exists ? window.trace : "(none)", std::to_string(number), steps,
                   std::string(name_of(window.update.backend))});
      if (!outcome.analysis || !outcome.analysis->gpu) continue;
      gpus.add(totals_cells(fmt::format("{}, {}", number, steps), outcome.analysis->gpu->totals));
    }
  }
  std::vector<TitledTable> exhibits;
  if (!windows.empty()) exhibits.push_back({"windows", std::move(windows)});
  if (!gpus.empty()) exhibits.push_back({"GPU time", std::move(gpus)});
  return exhibits;
}

std::vector<TitledTable> summary_exhibits(const Assessment& assessment) {
  std::vector<TitledTable> exhibits = stage_exhibits(assessment.run);
  if (auto slowest = slowest_exhibit(assessment.diagnosis.slowest))
    exhibits.push_back(std::move(*slowest));
  std::ranges::move(window_exhibits(assessment.run, assessment.traces),
                    std::back_inserter(exhibits));
  return exhibits;
}

}  // namespace profrun::report
