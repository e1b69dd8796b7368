#pragma once

#include <cstddef>

/// The thresholds of the findings. A cost is a share of the steady state, and a time is in seconds.
namespace profrun::analysis::rules {

/// A cure that gives back less is within the noise between two runs.
inline constexpr double min_cost = 0.05;
/// Every distributed job communicates, every trainer has its hooks, and every host takes some time
/// to launch. These are findings only where they are a large part of a step.
inline constexpr double min_overhead_cost = 0.2;
/// Two cures whose savings are this close explain the same time, as far as samples can tell.
inline constexpr double same_saving = 0.8;
/// A rank with fewer steady samples is not judged by them: one sample would be 4 points.
inline constexpr double min_samples = 25;
/// A job that fails within this many steps has a fault to fix before its speed matters.
inline constexpr int early_failure_steps = 30;

/// A difference between ranks is a pattern if it holds without this share of the steps. Sequence
/// lengths have a long tail, so fewer steps are outliers where batches differ in size.
inline constexpr double outlier_steps = 0.25;
inline constexpr double outlier_steps_of_uneven_batches = 0.1;
/// Time that is estimated, or lost to the host, comes off a rank's work with an error of this
/// share. A difference must exceed that too.
inline constexpr double error_of_estimates = 0.2;
/// Batches differ in size if forward and backward times correlate by this much. From Lin et al.,
/// "Understanding Stragglers in Large Model Training Using What-if Analysis" (OSDI 2025).
inline constexpr double uneven_batch_correlation = 0.9;
/// A rank's mean excess is no chance at this many standard errors, also among thousands of ranks.
inline constexpr double steady_excess_errors = 5;
/// The fewest steps that make a fast or a slow stretch, and that make a pattern of stalls.
inline constexpr size_t min_stretch = 10;
inline constexpr size_t min_stalls = 3;
/// A queue fills while the job starts, and may hide slow loading for this many steps.
inline constexpr int prefetched_batches = 64;

/// A function whose operators are large holds the GIL for a few percent of its time. One that holds
/// it for this share of its own lines, or with the modules that it calls, runs tiny operators.
inline constexpr double held_in_own_lines = 0.1;
inline constexpr double held_with_modules = 0.4;
inline constexpr double min_held_samples = 4;
/// torch dispatches an operator without the GIL, so the sampler cannot see it. Dispatch is
/// estimated at this many times the Python time.
inline constexpr double dispatch_per_python = 4;
/// A rank's other processes compete with its threads once they use this much of a core.
inline constexpr double min_busy_helpers = 0.25;
/// A GPU whose backward pass takes less than this many times the host's has kept up with the host.
inline constexpr double keeps_up_within = 1.25;

/// Every job starts, and most compile and evaluate. So these need more of the wall time.
inline constexpr double min_wall_share = 0.1;
inline constexpr double min_wall_seconds = 1;
/// What imports, a rendezvous and the like may each take without being remarkable.
inline constexpr double usual_start_up_seconds = 30;
/// An allocator's caches, and a loader's queues, may grow by this much.
inline constexpr double min_grown_bytes = 64 << 20;
inline constexpr double min_grown_descriptors = 100;

}  // namespace profrun::analysis::rules
