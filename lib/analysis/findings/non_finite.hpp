#pragma once

#include "analysis/findings/finding.hpp"
#include "stats/run.hpp"

namespace profrun::analysis {

/// The first metric that was NaN or infinite, and the ranks on which it was so first. If it was
/// seldom so, as a gradient norm is under a loss scaler, also the first that was so far more often.
Findings non_finite(const stats::Run& run);

}  // namespace profrun::analysis
