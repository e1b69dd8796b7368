#pragma once

#include <optional>

#include "analysis/findings/finding.hpp"
#include "stats/run.hpp"

namespace profrun::analysis {

/// `throttling`: a GPU's clock is held down by heat, a brake or a lowered power limit, or is below
/// that of its peers. A GPU at its default power cap, like all the others, is healthy.
std::optional<Finding> throttling(const stats::Run& run);

}  // namespace profrun::analysis
