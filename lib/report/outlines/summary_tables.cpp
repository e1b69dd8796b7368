#include <fmt/format.h>

#include <algorithm>

#include "report/numbers.hpp"
#include "report/outlines/one_channel.hpp"
#include "report/outlines/sections.hpp"
#include "report/stage_view.hpp"

namespace profrun::report {
namespace {

using protocol::Phase;
using protocol::Stage;

/// Milliseconds a step in each phase: the GPU's, if the rank has one. Empty without any phase.
Cells phases_row(int rank, const StageView& view) {
  const stats::StageStats& stats = view.stats;
  const int64_t steps = view.is_on_device() ? stats.device_timed_steps : stats.steps;
  const auto per_step = [&](Seconds total) {
    return milliseconds(total / static_cast<double>(std::max<int64_t>(steps, 1)));
  };
  Cells cells(protocol::phase_table.size() + 2, "-");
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

void add_stage(Sections& sections, const stats::Run& run, Stage stage) {
  Table times{{"Rank", "Steps", "Mean (ms)", "p50", "p95", "p99", "Max"}};
  Table phases{{"Rank"}};
  for (const protocol::PhaseTraits& phase : protocol::phase_table)
    phases.headings.emplace_back(phase.name);
  phases.headings.emplace_back("rest");
  bool all_steady = true;
  const char* device = nullptr;
  bool has_untimed_waits = false;
  bool has_one_channel = false;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* stats = rank.stage(stage);
    if (stats == nullptr) continue;
    const StageView view(run, stage, *stats);
    all_steady = all_steady && view.is_steady();
    if (view.is_on_device()) device = stats->device_name();
    has_untimed_waits = has_untimed_waits || stats->steps_with_untimed_waits > 0;
    has_one_channel = has_one_channel || rank.facts.has_one_channel == 1;
    times.rows.push_back(
        step_times_row(std::to_string(number), stats->steps, view.times.typical()));
    if (Cells row = phases_row(number, view); !row.empty()) phases.rows.push_back(std::move(row));
  }
  if (times.rows.empty()) return;
  const std::string name(name_of(stage));
  times.note = all_steady ? "Times are of the steady state."
                          : "Times cover all steps where a rank has no steady state.";
  if (has_one_channel) times.note += std::string(" ") + one_channel_note;
  sections.push_back({.title = name + " steps", .blocks = {std::move(times)}, .is_folded = true});
  if (phases.rows.empty()) return;
  phases.note =
      device != nullptr
          ? fmt::format("Milliseconds a step, over all steps: the {}'s, on ranks that have one.",
                        device)
          : "Host milliseconds a step, over all steps.";
  if (has_untimed_waits && !has_one_channel)
    phases.note += " Waits were sampled, so the passes hold some of the waiting.";
  sections.push_back({.title = name + " phases", .blocks = {std::move(phases)}, .is_folded = true});
}

}  // namespace

Cells step_times_row(std::string name, int64_t steps, const stats::Distribution& times) {
  Cells cells = {std::move(name), std::to_string(steps)};
  if (times.tally().count == 0) return cells;
  for (const Seconds time : {times.tally().mean(), times.percentile(50), times.percentile(95),
                             times.percentile(99), times.max()}) {
    cells.push_back(milliseconds(time));
  }
  return cells;
}

void add_stage_tables(Sections& sections, const stats::Run& run) {
  for (size_t stage = 0; stage < protocol::names_of<Stage>.size(); ++stage) {
    add_stage(sections, run, static_cast<Stage>(stage));
  }
}

void add_slowest_steps(Sections& sections, const std::vector<analysis::SlowStep>& steps) {
  if (steps.empty()) return;
  const bool has_range =
      std::ranges::any_of(steps, [](const auto& step) { return step.sample.range_time > 0; });
  Cells headings = {has_range ? "Step (its longest range)" : "Step", "Rank", "Time"};
  std::vector<size_t> shown;
  for (size_t phase = 0; phase < protocol::phase_table.size(); ++phase) {
    // A phase gets a column if some step would show more than 0.00 there.
    const auto has_phase = [&](const analysis::SlowStep& step) {
      return step.sample.phases[phase] >= 5e-6;
    };
    if (std::ranges::none_of(steps, has_phase)) continue;
    shown.push_back(phase);
    headings.emplace_back(protocol::phase_table[phase].name);
  }
  const bool has_rest = !shown.empty();
  const bool has_queue =
      std::ranges::any_of(steps, [](const auto& step) { return step.sample.queued > 0; });
  if (has_rest) headings.emplace_back("rest");
  if (has_queue) headings.emplace_back("No CPU");
  Table table{.headings = std::move(headings), .note = "Milliseconds, in the steady state."};
  if (has_queue) table.note += " The time with no CPU to run on is a part of the phases.";
  const auto cell = [](double seconds) { return fmt::format("{:.2f}", seconds * 1e3); };
  for (const auto& [rank, step, range] : steps) {
    std::string name = std::to_string(step.step);
    if (step.range_time > 0)
      name += fmt::format(" ({}: {})", analysis::name_text(range), cell(step.range_time));
    Cells cells = {name, std::to_string(rank), cell(step.time.count())};
    for (const size_t phase : shown) cells.push_back(cell(step.phases[phase]));
    if (has_rest) cells.push_back(cell(step.phases.rest_of(step.time.count())));
    if (has_queue) cells.push_back(cell(step.queued));
    table.rows.push_back(std::move(cells));
  }
  sections.push_back({"slowest steps", {std::move(table)}});
}

void add_window_tables(Sections& sections, const Assessment& assessment) {
  Table windows{{"Trace", "Rank", "Steps", "Backend"}};
  Table gpus = gpu_totals_table("Rank, steps");
  for (const auto& [number, rank] : assessment.run.ranks) {
    for (const stats::Window& window : rank.windows) {
      const TraceOutcome& outcome = outcome_of(assessment.traces, window);
      const std::string steps = extent_text(window);
      windows.rows.push_back({outcome.exists ? window.trace : "(none)", std::to_string(number),
                              steps, std::string(name_of(window.update.backend))});
      if (!outcome.analysis || !outcome.analysis->gpu) continue;
      gpus.rows.push_back(
          gpu_totals_row(fmt::format("{}, {}", number, steps), outcome.analysis->gpu->totals));
    }
  }
  if (!windows.rows.empty())
    sections.push_back({.title = "windows", .blocks = {std::move(windows)}, .is_folded = true});
  if (!gpus.rows.empty())
    sections.push_back({.title = "GPU time", .blocks = {std::move(gpus)}, .is_folded = true});
}

}  // namespace profrun::report
