#pragma once

#include <optional>

#include "analysis/trace/gpu.hpp"
#include "analysis/trace/operators.hpp"

namespace profrun::analysis {

/// All that reports say about one trace.
struct TraceAnalysis {
  std::optional<int> rank;
  OperatorTables operators;
  std::optional<GpuBreakdown> gpu;
};

inline TraceAnalysis analyse(const trace::Trace& trace) {
  const Launches launches(trace);
  return {trace.rank, operator_tables(trace, launches), gpu_breakdown(trace, launches)};
}

/// These carry an analysis from the process that made it to the one that writes the reports. The
/// bytes are for this build alone, and never reach the run directory.
std::string encode(const TraceAnalysis& analysis);
TraceAnalysis decode_analysis(const std::string& bytes);

}  // namespace profrun::analysis
