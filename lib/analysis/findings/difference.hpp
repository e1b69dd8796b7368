#pragma once

#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {

enum class Among { work, work_and_stalls };

/// The phase that `here` exceeds `elsewhere` in by most, or else the time outside the phases.
Difference largest_difference(const PhaseSums& here, const PhaseSums& elsewhere, Among among);

}  // namespace profrun::analysis::rules
