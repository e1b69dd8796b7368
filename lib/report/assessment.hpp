#pragma once

#include "analysis/findings/diagnosis.hpp"
#include "report/window_traces.hpp"

namespace profrun::report {

inline constexpr int exit_gate_failed = 3;

struct AnalysedWindow {
  int rank;
  std::string name;   ///< "rank 0, steps 10-19".
  std::string trace;  ///< The path below the run directory.
  const analysis::TraceAnalysis* analysis;
};

/// A run, and what follows from it. Every report of a run is a function of this.
struct Assessment {
  Assessment(const stats::Run& of, const Traces& its_traces,
             std::vector<std::string> its_failed_gates = {});

  /// profrun's own exit status; none until the job has ended.
  [[nodiscard]] std::optional<int> exit_code() const;
  /// The windows whose traces were analysed, by rank.
  [[nodiscard]] std::vector<AnalysedWindow> analysed_windows() const;

  const stats::Run& run;
  const Traces& traces;
  analysis::StackTraits stacks{run.samples};
  analysis::Diagnosis diagnosis;
  std::vector<std::string> failed_gates;  ///< A sentence for each.
};

/// Lets the findings look up a window's GPU work in `traces`.
analysis::GpuOf gpu_lookup(const Traces& traces);

}  // namespace profrun::report
