#include "report/summary_text.hpp"

#include <fmt/format.h>

#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "report/table.hpp"
#include "report/trace_sections.hpp"
#include "report/verdict.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Phase;
using protocol::Stage;
using Cells = std::vector<std::string>;

Cells times_row(int rank, const StageView& view) {
  Cells cells = {std::to_string(rank), std::to_string(view.stats.steps)};
  if (!view.is_timed()) return cells;
  const run::Distribution& times = view.times.typical();
  for (const Seconds time : {view.mean(), times.percentile(50), times.percentile(95),
                             times.percentile(99), times.max()}) {
    cells.push_back(milliseconds(time));
  }
  return cells;
}

/// Empty if the rank has no phases.
Cells phases_row(int rank, const StageView& view) {
  const auto per_step = [&](Seconds total) {
    return milliseconds(total / static_cast<double>(view.stats.steps));
  };
  Cells cells(protocol::names_of<Phase>.size() + 2, "-");
  for (const auto& [name, range] : view.stats.ranges) {
    const auto phase = protocol::from_name<Phase>(name);
    if (!phase) continue;
    cells.front() = std::to_string(rank);
    cells[static_cast<size_t>(*phase) + 1] = per_step(range.total);
  }
  if (const auto rest = view.unaccounted()) cells.back() = per_step(*rest);
  return cells.front() != "-" ? cells : Cells();
}

std::string stage_sections(const run::Run& run, Stage stage) {
  Table times({"Rank", "Steps", "Mean (ms)", "p50", "p95", "p99", "Max"});
  Cells headings = {"Rank"};
  for (const std::string_view name : protocol::names_of<Phase>) headings.emplace_back(name);
  headings.emplace_back("rest");
  Table phases(headings);
  bool has_steps = false;
  bool has_phases = false;
  bool all_steady = true;
  for (const auto& [number, rank] : run.ranks) {
    const run::StageStats* stats = rank.stage(stage);
    if (stats == nullptr) continue;
    const StageView view(run, stage, *stats);
    has_steps = true;
    all_steady = all_steady && view.is_steady();
    times.add(times_row(number, view));
    if (Cells row = phases_row(number, view); !row.empty()) {
      phases.add(std::move(row));
      has_phases = true;
    }
  }
  if (!has_steps) return "";
  const std::string name(name_of(stage));
  std::string text = section_text(
      {name + " steps", times.text() + (all_steady ? "Times are of the steady state.\n"
                                                   : "Times cover all steps where a rank has no "
                                                     "steady state.\n")},
      "all");
  if (!has_phases) return text;
  return text + section_text({name + " phases",
                              phases.text() + "Host milliseconds a step, over all steps.\n"},
                             "all");
}

std::string window_sections(const run::Run& run, const Traces& traces) {
  Table windows({"Trace", "Rank", "Steps", "Backend"});
  Table gpus(totals_headings("Rank, steps"));
  bool has_windows = false;
  bool has_gpus = false;
  for (const auto& [number, rank] : run.ranks) {
    for (const run::Window& window : rank.windows) {
      const TraceOutcome& outcome = outcome_of(traces, window);
      const std::string steps = steps_text(window.start(), window.end());
      windows.add({outcome.exists ? window.trace : "(none)", std::to_string(number), steps,
                   std::string(name_of(window.update.backend))});
      has_windows = true;
      if (!outcome.analysis || !outcome.analysis->gpu) continue;
      gpus.add(totals_cells(fmt::format("{}, {}", number, steps), outcome.analysis->gpu->totals));
      has_gpus = true;
    }
  }
  return (has_windows ? section_text({"windows", windows.text()}, "all") : "") +
         (has_gpus ? section_text({"GPU time", gpus.text()}, "all") : "");
}

std::string rank_status(const run::Run& run, int number, const run::Rank& rank) {
  std::string text = fmt::format("rank {}: ", number);
  const run::StageStats* fit = rank.stage(Stage::fit);
  if (fit == nullptr) return text + "no training step yet\n";
  const StageView view(run, Stage::fit, *fit);
  text += fmt::format("step {}", fit->last_step);
  if (fit->total) text += fmt::format("/{}", *fit->total - 1);
  if (view.is_timed()) text += fmt::format(", {} a step", duration_text(view.mean()));
  if (const auto rate = view.samples_per_second()) text += fmt::format(", {:.1f} samples/s", *rate);
  if (const auto consumed = fit->consumed_samples())
    text += fmt::format(", {} consumed", *consumed);
  if (fit->total && *fit->total > fit->last_step && view.is_timed()) {
    const Seconds pace = view.mean() + fit->evaluation / static_cast<double>(fit->steps);
    text += fmt::format(
        ", {} left", duration_text(pace * static_cast<double>(*fit->total - 1 - fit->last_step)));
  }
  if (!rank.windows.empty() && rank.windows.back().is_open() && !rank.windows.back().abandoned) {
    text += fmt::format("; capturing since step {}", rank.windows.back().start());
  }
  return text + "\n";
}

}  // namespace

std::string summary_text(const run::Run& run, const Traces& traces) {
  std::string text =
      "Profiler Summary\n" +
      paragraph(fmt::format("Run {}: {}", run.header.run_id, sys::shell_words(run.header.command)),
                2);
  if (run.ending) text += fmt::format("Exit status {}\n", run.ending->exit_code);
  text += "\n" + paragraph(headline(run), 2);
  for (const std::string& line : last_words(run)) text += paragraph(line, 2);
  for (const std::string& line : warnings(run, traces)) text += paragraph(line, 2);
  for (const auto& [note, ranks] : run.notes) {
    text +=
        paragraph(protocol::RankSet::of({ranks.begin(), ranks.end()}).phrase() + ": " + note, 2);
  }
  for (size_t stage = 0; stage < protocol::names_of<Stage>.size(); ++stage) {
    text += stage_sections(run, static_cast<Stage>(stage));
  }
  return text + window_sections(run, traces);
}

std::string status_text(const run::Run& run) {
  std::string text = sys::printable(fmt::format("run {} is running: {}", run.header.run_id,
                                                sys::shell_words(run.header.command))) +
                     "\n" + headline(run) + "\n";
  for (const auto& [number, rank] : run.ranks) text += rank_status(run, number, rank);
  return text;
}

}  // namespace profrun::report
