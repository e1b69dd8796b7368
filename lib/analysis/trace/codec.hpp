#pragma once

#include <string>

#include "analysis/trace/trace_analysis.hpp"

/// Carries an analysis from the process that made it to the one that writes the reports. The bytes
/// are for this build alone, and never reach the run directory.
namespace profrun::analysis {

std::string encode(const TraceAnalysis& analysis);
TraceAnalysis decode_analysis(const std::string& bytes);

}  // namespace profrun::analysis
