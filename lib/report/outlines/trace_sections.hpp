#pragma once

#include "analysis/trace/trace_analysis.hpp"
#include "report/document.hpp"

namespace profrun::report {

/// Where the GPU's time went, if it had work, and then the operator tables. All are folded but the
/// main ones: the GPU's totals and its kernels, or without a GPU the operators by CPU time.
Sections trace_sections(const analysis::TraceAnalysis& analysis);

/// An empty table for rows of gpu_totals_row().
Table gpu_totals_table(const std::string& first_heading);
Cells gpu_totals_row(const std::string& name, const analysis::GpuTotals& totals);

}  // namespace profrun::report
