#pragma once

#include <optional>

#include "analysis/job_profile.hpp"

/// On a shared or hot machine, a core's speed swings by a third for seconds at a time, and no
/// kernel counter shows it. So the agent times a fixed loop, the probe, at each step. This is the
/// only code that reads the probe, and it does nothing for a job that uses a GPU.
namespace profrun::analysis {

/// Sets RankStep::slowness where two signs agree: all compute phases were slower than at their
/// best, and so was the probe. Returns the share of the run's time that this cost.
double mark_slow_processor(JobProfile& job);

/// The steady steps of one run in a comparison.
struct RunSteps {
  std::vector<int> ranks;
  std::vector<double> cpu_shares;  ///< For each of `ranks`.
  std::vector<JobStep> steps;
  bool uses_gpu = false;
  double stretch = 1;  ///< The mean factor by which equalize_speed() has shortened the steps.
};

struct SpeedChange {
  double change;  ///< How much slower the processor was for the new runs; -0.1 is 10% faster.
  /// A change of all phases alike, up to this share, would be taken for the processor's.
  double blind_spot;
};

struct Equalized {
  std::optional<SpeedChange> speed;  ///< None if the steps were left as they were.
  double uncertainty = 0;            ///< The share of a step that the processor may still explain.
};

/// Rewrites the steps of both sides as if the processor had kept the base's usual speed, and other
/// work had kept off it. Between runs, that speed differs by more than most regressions do.
///
/// A step's speed is that of its median compute phase, so a change in any one phase stays whole.
/// Does nothing unless the probe confirms the difference, and the steps come out steadier.
Equalized equalize_speed(const std::vector<RunSteps*>& base, const std::vector<RunSteps*>& fresh);

}  // namespace profrun::analysis
