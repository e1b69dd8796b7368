#pragma once

#include "report/assessment.hpp"
#include "report/document.hpp"

/// The parts that the reports are made of. An add_ function adds nothing if it has nothing to show.
namespace profrun::report {

void add_charts(Sections& sections, const Assessment& assessment);
/// The timeline, and the table of the wall time's parts.
void add_wall_time(Sections& sections, const Assessment& assessment);
void add_laps(Sections& sections, const stats::Run& run);
void add_hot_spots(Sections& sections, const analysis::Places& places, bool is_on_gpu);
/// One for the main threads, one for the workers and one for the other threads.
void add_flame_graphs(Sections& sections, const Assessment& assessment);
/// The peaks of all ranks, with charts, or of one rank.
void add_memory(Sections& sections, const stats::Run& run, std::optional<int> only_rank = {});
/// The step times and the phases of each stage, with a row for each rank.
void add_stage_tables(Sections& sections, const stats::Run& run);
void add_slowest_steps(Sections& sections, const std::vector<analysis::SlowStep>& steps);
/// The windows and their GPU time, with a row for each window.
void add_window_tables(Sections& sections, const Assessment& assessment);

/// Where the GPU's time went, if it had work, and then the operator tables. All are folded but the
/// main ones: the GPU's totals and its kernels, or without a GPU the operators by CPU time.
Sections trace_sections(const analysis::TraceAnalysis& analysis);

void add_collectives(Sections& sections, const std::vector<analysis::CollectiveRow>& rows);

/// An empty table for rows of gpu_totals_row().
Table gpu_totals_table(const std::string& first_heading);
Cells gpu_totals_row(const std::string& name, const analysis::GpuTotals& totals);

/// A name, a count of steps, and then their mean, p50, p95, p99 and maximum if any was timed.
Cells step_times_row(std::string name, int64_t steps, const stats::Distribution& times);

}  // namespace profrun::report
