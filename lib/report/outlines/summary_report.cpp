#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "report/outlines/sections.hpp"
#include "report/reports.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

/// How many windows get their kernel and operator tables. The ranks' reports have those of every
/// window, so summary.txt needs none, and the other formats stay small however many ranks there
/// are.
size_t max_detailed_windows(Format format) {
  if (format == Format::html) return 4;
  return format == Format::markdown ? 1 : 0;
}

void add_window_details(Sections& sections, const Assessment& assessment, Format format) {
  std::vector<AnalysedWindow> windows = assessment.analysed_windows();
  std::ranges::stable_partition(
      windows, [](const AnalysedWindow& window) { return window.analysis->gpu.has_value(); });
  const size_t shown = std::min(windows.size(), max_detailed_windows(format));
  for (size_t i = 0; i < shown; ++i) {
    Sections tables = trace_sections(*windows[i].analysis);
    if (tables.empty()) continue;
    if (format == Format::markdown) std::erase_if(tables, std::mem_fn(&Section::is_folded));
    sections.push_back({"window of " + windows[i].name, {"Trace: " + windows[i].trace}});
    for (Section& table : tables) {
      table.rank = std::to_string(windows[i].rank);
      table.is_folded = table.is_folded || i > 0;
      sections.push_back(std::move(table));
    }
  }
  if (shown > 0 && shown < windows.size()) {
    sections.push_back({"other windows",
                        {fmt::format("The ranks' text reports have the tables of {}.",
                                     sys::counted(std::ssize(windows) - static_cast<int64_t>(shown),
                                                  "more window"))}});
  }
}

}  // namespace

std::string summary_report(const Assessment& assessment, Format format) {
  const stats::Run& run = assessment.run;
  Document document{.banner = "Profiler Summary",
                    .origin = {fmt::format("Run {}: {}", run.header.run_id,
                                           sys::shell_words(run.header.command))},
                    .headline = headline(run, assessment.traces),
                    .lead = lead_blocks(assessment)};
  document.lead.emplace_back(List{warnings_and_notes(assessment)});
  if (const auto status = assessment.exit_code())
    document.origin.push_back(fmt::format("Exit status {}", *status));

  add_wall_time(document.sections, assessment);
  add_flame_graphs(document.sections, assessment);
  add_charts(document.sections, assessment);
  add_laps(document.sections, run);
  add_stage_tables(document.sections, run);
  add_hot_spots(
      document.sections, assessment.diagnosis.hot_spots,
      std::ranges::any_of(run.ranks, [](const auto& rank) { return rank.second.trains_on_gpu(); }));
  add_memory(document.sections, run);
  add_slowest_steps(document.sections, assessment.diagnosis.slowest);
  add_window_tables(document.sections, assessment);
  add_collectives(document.sections, assessment.diagnosis.collectives);
  add_window_details(document.sections, assessment, format);
  return render(document, format);
}

}  // namespace profrun::report
