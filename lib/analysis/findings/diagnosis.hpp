#pragma once

#include <functional>

#include "analysis/findings/gpu_findings.hpp"
#include "analysis/findings/job_profile.hpp"

namespace profrun::analysis {

struct SlowStep {
  int rank;
  stats::StepRecord sample;
  std::string range;  ///< The longest of the program's own; empty if there was none.

  SlowStep(const RankProfile& of, const stats::StepRecord& step)
      : rank(of.rank),
        sample(step),
        range(step.range_time > 0 ? of.stats->ranges.name_at(step.range) : "") {}
};

/// Why a job is slow, from its steady state and from what its windows saw of the GPU.
struct Diagnosis {
  Findings findings;  ///< The most costly first.
  /// If nothing slows the job: a sentence that says so, or says why that cannot be told.
  std::string all_clear;
  bool is_judged = false;  ///< Whether the steady state had enough steps.
  /// What slows the job and may be profrun's own doing, and so is no finding.
  std::vector<std::string> warnings;
  /// How much the swings in the processor's speed cost, if that is much. Findings leave them out.
  std::string processor;
  std::vector<RankProfile> ranks;
  std::vector<SlowStep> slowest;  ///< Each on the rank that was busy for longest.
};

/// Null for a window that has none.
using GpuOf = std::function<const GpuBreakdown*(const stats::Window&)>;

/// The result points into `run`.
Diagnosis diagnose(const stats::Run& run, const GpuOf& gpu_of);
/// For traces that belong to no run.
Diagnosis diagnose(const std::vector<GpuCapture>& captures);

}  // namespace profrun::analysis
