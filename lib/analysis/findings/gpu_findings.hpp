#pragma once

#include <optional>

#include "analysis/findings/finding.hpp"
#include "analysis/trace/gpu.hpp"
#include "stats/run.hpp"

namespace profrun::analysis {

/// What one trace shows of one rank's GPU.
struct GpuCapture {
  std::optional<int> rank;
  const GpuBreakdown* gpu;
  /// How long its steps would have taken without the capture, if that is known. Where the trace has
  /// later steps, it is of those alone.
  std::optional<protocol::Seconds> undisturbed;
  bool is_ours = false;    ///< Rather than a trace that the user brought.
  bool has_peers = false;  ///< Known to be one of several ranks.
};

/// `exposed-communication`, `gpu-idle` and `straggler`, less what `known` causes already account
/// for. A trace's first step is no evidence.
Findings gpu_findings(const std::vector<GpuCapture>& captures, const Findings& known);

}  // namespace profrun::analysis
