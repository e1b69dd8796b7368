#pragma once

#include <vector>

#include "analysis/trace_analysis.hpp"
#include "report/table.hpp"

namespace profrun::report {

/// Where the GPU's time went.
std::vector<Section> gpu_sections(const analysis::GpuBreakdown& gpu);

std::vector<Section> operator_sections(const analysis::OperatorTables& operators);

/// The columns of totals_cells().
std::vector<std::string> totals_headings(const std::string& first);
std::vector<std::string> totals_cells(const std::string& name, const analysis::GpuTotals& totals);

}  // namespace profrun::report
