#pragma once

#include <optional>

#include "analysis/finding.hpp"
#include "run/run.hpp"

namespace profrun::analysis {

/// The first metric that was NaN or infinite, and the ranks on which it was so first.
std::optional<Finding> non_finite(const run::Run& run);

}  // namespace profrun::analysis
