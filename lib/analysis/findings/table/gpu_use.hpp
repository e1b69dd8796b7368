#pragma once

#include "analysis/trace/matched_collectives.hpp"

namespace profrun::analysis::rules {

/// A part of the time that was captured of one GPU.
struct GpuTime {
  std::string name;  ///< As GpuCapture::name() gives it.
  double time = 0;
  double captured = 0;
  bool lacks_first_step = false;
};

/// The sums over one rank's captures, in seconds. A trace's first step is left out if it
/// has others, since the ranks' profilers start at different moments.
struct GpuUse {
  std::optional<int> rank;
  std::string name;
  double span = 0;
  double busy = 0;
  double compute = 0;
  double communication = 0;
  double exposed = 0;      ///< Communication with no compute beside it.
  double undisturbed = 0;  ///< How long the span would have taken without the capture.
  ByIdleCause<double> idle;
  std::vector<IdleSource> idle_sources;  ///< The longest first.
  LaunchHabits launches;
  const Gap* longest_gap = nullptr;
  int64_t matched = 0;             ///< The collectives that were found on other ranks too.
  double lateness = 0;             ///< The exposed time for which it waited in those.
  ByIdleCause<double> idle_costs;  ///< Shares of a step, as far as no other part explains them.
  bool may_be_overhead = false;
  bool lacks_first_step = false;

  [[nodiscard]] GpuTime part(double time) const { return {name, time, span, lacks_first_step}; }
  /// What the span comes to without the capture's overhead.
  [[nodiscard]] double whole() const { return std::max(undisturbed, busy); }
};

std::vector<GpuUse> gpu_uses(const std::vector<GpuCapture>& captures,
                             const MatchedCollectives& collectives);

}  // namespace profrun::analysis::rules
