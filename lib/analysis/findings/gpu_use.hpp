#pragma once

#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {

/// The sums over one rank's captures, for the rules on GPUs. A trace's first step is left out if it
/// has others, since the ranks' profilers start at different moments.
struct GpuUse {
  std::optional<int> rank;
  double span = 0;
  double busy = 0;
  double exposed = 0;      ///< Communication with no compute beside it.
  double undisturbed = 0;  ///< How long the span would have taken without the capture.
  const Gap* longest_gap = nullptr;
  /// Shares of the run, less what stalls, stragglers and imbalance already explain.
  double idle_cost = 0;
  double exposed_cost = 0;
  bool communicates = false;
  bool may_be_overhead = false;
  bool lacks_first_step = false;

  [[nodiscard]] GpuTime part(double time) const { return {rank, time, span, lacks_first_step}; }
};

std::vector<GpuUse> gpu_uses(const Input& input);

/// The ranks on which `cost` is at least min_cost, in order.
std::vector<int> costly_ranks(const std::vector<GpuUse>& uses, double GpuUse::* cost);

}  // namespace profrun::analysis::rules
