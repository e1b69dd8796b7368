#pragma once

#include "analysis/findings/diagnosis.hpp"
#include "report/traces.hpp"

namespace profrun::report {

inline constexpr int exit_gate_failed = 3;

/// A run, and what follows from it. Every report is a function of this.
struct Assessment {
  Assessment(const stats::Run& of, const Traces& its_traces);

  /// profrun's own; none until the job has ended.
  [[nodiscard]] std::optional<int> exit_code() const;

  const stats::Run& run;
  const Traces& traces;
  analysis::Diagnosis diagnosis;
  std::vector<std::string> failed_gates;  ///< Only of a job that ended well.
};

struct GpuWindow {
  std::string name;  ///< "rank 0, steps 10-19".
  const analysis::GpuBreakdown* gpu;
};
/// The windows that saw GPU work.
std::vector<GpuWindow> gpu_windows(const Assessment& assessment);

analysis::GpuOf gpu_lookup(const Traces& traces);

}  // namespace profrun::report
