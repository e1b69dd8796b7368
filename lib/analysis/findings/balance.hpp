#pragma once

#include <optional>

#include "analysis/findings/finding.hpp"
#include "analysis/findings/job_profile.hpp"

namespace profrun::analysis {

/// A `straggler` or an `imbalance`: time lost because the ranks' work differs. The cost is what an
/// even split would save: on each step, the slowest rank's work less the mean.
std::optional<Finding> uneven_work(const stats::Run& run, const JobProfile& job);

}  // namespace profrun::analysis
