#pragma once

#include "report/assessment.hpp"
#include "report/document.hpp"

/// The sections of a run's summary. Each function adds none if the run has nothing to show there.
namespace profrun::report {

void add_charts(Sections& sections, const Assessment& assessment);
/// The step times and the phases of each stage, with a row for each rank.
void add_stage_tables(Sections& sections, const stats::Run& run);
/// A rank's report has this one too.
void add_slowest_steps(Sections& sections, const std::vector<analysis::SlowStep>& steps);
/// The windows and their GPU time, with a row for each window.
void add_window_tables(Sections& sections, const Assessment& assessment);

}  // namespace profrun::report
