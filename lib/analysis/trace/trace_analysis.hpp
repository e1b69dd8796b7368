#pragma once

#include <optional>

#include "analysis/trace/gpu.hpp"
#include "analysis/trace/names.hpp"
#include "analysis/trace/operators.hpp"

namespace profrun::analysis {

/// All that reports say about one trace.
struct TraceAnalysis {
  std::optional<int> rank;
  OperatorTables operators;
  std::optional<GpuBreakdown> gpu;
  std::vector<Nanos> host_steps;  ///< Each step's time on the host.
  int64_t unknown_device_events = 0;
  bool has_kernel_launches = false;
  PROFRUN_FIELDS(rank, operators, gpu, host_steps, unknown_device_events, has_kernel_launches)
};

inline TraceAnalysis analyse(const trace::Trace& trace) {
  const Launches launches(trace);
  TraceAnalysis analysis{trace.rank,
                         operator_tables(trace, launches),
                         gpu_breakdown(trace, launches),
                         {},
                         trace.unknown_device_events};
  for (const trace::Span& span : trace.spans) {
    if (span.kind == trace::Kind::step) analysis.host_steps.push_back(span.duration);
    analysis.has_kernel_launches =
        analysis.has_kernel_launches ||
        (trace::is_call(span.kind) && has(trace.names[span.name], "LaunchKernel"));
  }
  return analysis;
}

}  // namespace profrun::analysis
