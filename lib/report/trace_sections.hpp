#pragma once

#include <vector>

#include "analysis/trace/trace_analysis.hpp"
#include "report/table.hpp"

namespace profrun::report {

/// Where the GPU's time went, if it had work, and then the operator tables.
std::vector<Section> analysis_sections(const analysis::TraceAnalysis& analysis);

TitledTable kernel_exhibit(const analysis::GpuBreakdown& gpu, std::string title);

/// The columns of totals_cells().
std::vector<std::string> totals_headings(const std::string& first);
std::vector<std::string> totals_cells(const std::string& name, const analysis::GpuTotals& totals);

}  // namespace profrun::report
