#pragma once

#include "report/assessment.hpp"
#include "report/table.hpp"

/// The tables with a row for each rank or window, for text, Markdown and HTML alike.
namespace profrun::report {

/// The step times and phases of each stage.
std::vector<TitledTable> stage_exhibits(const stats::Run& run);
/// None if there is no such step.
std::optional<TitledTable> slowest_exhibit(const std::vector<analysis::SlowStep>& steps);
/// The windows, and their GPU time.
std::vector<TitledTable> window_exhibits(const stats::Run& run, const Traces& traces);
/// All of those.
std::vector<TitledTable> summary_exhibits(const Assessment& assessment);

}  // namespace profrun::report
