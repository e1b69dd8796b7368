#pragma once

#include "report/assessment.hpp"
#include "report/table.hpp"

/// The tables with a row for each rank or window, for text, Markdown and HTML alike.
namespace profrun::report {

/// The step times and phases of each stage.
std::vector<Exhibit> stage_exhibits(const run::Run& run);
/// None if there is no such step.
std::optional<Exhibit> slowest_exhibit(const std::vector<analysis::SlowStep>& steps);
/// The windows, and their GPU time.
std::vector<Exhibit> window_exhibits(const run::Run& run, const Traces& traces);
/// All of those.
std::vector<Exhibit> summary_exhibits(const Assessment& assessment);

}  // namespace profrun::report
