#pragma once

#include "stats/run.hpp"

namespace profrun::report {

/// The likeliest reason why a run saw no step, and what to do.
std::string why_no_steps(const stats::Run& run);

}  // namespace profrun::report
