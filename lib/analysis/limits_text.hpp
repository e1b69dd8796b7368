#pragma once

#include <string>

#include "stats/limit_stats.hpp"

namespace profrun::analysis {

/// As in "has a CPU quota of 2 cores, which throttled it in 60% of the scheduler's periods". Empty
/// if it seldom did.
std::string throttling_text(const stats::LimitStats& limits);

/// What the last reading says of a launcher that fell silent. Empty without one.
std::string last_memory_text(const stats::LimitStats& limits);

}  // namespace profrun::analysis
