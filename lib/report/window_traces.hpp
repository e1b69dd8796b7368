#pragma once

#include <map>
#include <optional>
#include <string>

#include "analysis/trace/trace_analysis.hpp"
#include "stats/run.hpp"
#include "store/directory.hpp"
#include "store/secrets.hpp"

namespace profrun::report {

/// What became of a window's trace.
struct TraceOutcome {
  bool exists = false;
  std::optional<analysis::TraceAnalysis> analysis;
  std::string problem;  ///< Why the trace could not be saved or read.
  /// The rank gave its GPU work, and CUPTI recorded no kernel.
  bool lacks_kernels = false;
};

/// By the trace's path below the run directory.
using Traces = std::map<std::string, TraceOutcome>;

/// Brings the run's traces from the scratch directory into traces/, and analyses them. Each is read
/// in a process of its own, so that a huge or broken one costs only its own tables.
Traces gather_traces(const stats::Run& run, const store::Directory& directory,
                     const store::Secrets& secrets = store::Secrets::of_environment());

/// The ids of the windows that should have a trace.
std::vector<std::string> traced_window_ids(const stats::Run& run);

/// What a window holds: "steps 10-19", or "2.00 s from 31.5 s" if it has no step.
std::string extent_text(const stats::Window& window);

/// An empty outcome for a window without a trace.
const TraceOutcome& outcome_of(const Traces& traces, const stats::Window& window);

}  // namespace profrun::report
