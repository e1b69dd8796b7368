#pragma once

#include <string>

#include "analysis/trace/trace_analysis.hpp"

/// Carries an analysis from the process that made it to the one that writes the reports. The bytes
/// are for this build alone, and never reach the run directory.
namespace profrun::report {

std::string encode(const analysis::TraceAnalysis& analysis);
analysis::TraceAnalysis decode_analysis(const std::string& bytes);

}  // namespace profrun::report
