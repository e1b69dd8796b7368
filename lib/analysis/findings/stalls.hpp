#pragma once

#include "analysis/findings/finding.hpp"
#include "analysis/findings/job_profile.hpp"

namespace profrun::analysis {

/// `data`, `gc`, `checkpoint` and `contention`: time in which a rank did no training. The cost is
/// how much sooner the last rank would have been ready on each step without it.
Findings stalls(const JobProfile& job);

/// The cost of `contention`, however small.
double contention_cost(const JobProfile& job);

}  // namespace profrun::analysis
