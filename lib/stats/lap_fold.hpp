#pragma once

#include "stats/run.hpp"

/// Keeps StageStats::laps. Most jobs have one lap, which the stage's own figures then describe.
namespace profrun::stats {

/// Adds a lap, after one for all the stage's steps so far if this is the second. Null if there are
/// too many.
Lap* begin_lap(const Run& run, StageStats& stats, bool is_side_trial, int64_t key);

/// The lap of the rank's own steps that has this StepId::lap. Null if the stage keeps none for it.
Lap* lap_of(StageStats& stats, uint32_t numbering);

void add_metric(Lap& lap, const protocol::Metric& metric, int64_t step);

}  // namespace profrun::stats
