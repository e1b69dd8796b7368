#pragma once

#include <functional>

#include "analysis/findings/finding.hpp"
#include "analysis/job_profile.hpp"
#include "analysis/time_account.hpp"
#include "analysis/trace/matched_collectives.hpp"

namespace profrun::analysis {

struct SlowStep {
  int rank;
  StepRecord sample;
  std::string range;  ///< The longest of the program's own ranges; empty if there was none.

  SlowStep(const RankProfile& of, const StepRecord& step)
      : rank(of.rank),
        sample(step),
        range(step.range_time > 0 ? of.stats->ranges.name_at(step.range) : "") {}
};

/// Why a job is slow, from its steady state and from what its windows saw of the GPU.
struct Diagnosis {
  Findings findings;  ///< The most costly first.
  /// If nothing slows the job: a sentence that says so, or says why that cannot be told. Beside
  /// findings: a sentence on a large loss that they do not explain.
  std::string all_clear;
  /// If nothing slows the job: a sentence on the line that takes longest.
  std::string top_place;
  PhaseSums step;  ///< The mean over the ranks' steady steps.
  TimeAccount time;
  Places hot_spots;
  bool is_judged = false;  ///< Whether the steady state had enough steps.
  /// What slows the job and is no finding: it may be profrun's own doing, or its cost is unknown.
  std::vector<std::string> warnings;
  /// A sentence on what the processor's changing speed cost, if much. Findings leave that out.
  std::string processor;
  std::vector<RankProfile> ranks;
  std::vector<SlowStep> slowest;  ///< Each on the rank that was busy for longest.
  std::vector<CollectiveRow> collectives;
};

/// Returns null for a window without GPU work.
using GpuOf = std::function<const GpuBreakdown*(const stats::Window&)>;

/// The result points into `run`.
Diagnosis diagnose(const stats::Run& run, const GpuOf& gpu_of);
/// For traces that belong to no run.
Diagnosis diagnose(const std::vector<GpuCapture>& captures);

}  // namespace profrun::analysis
