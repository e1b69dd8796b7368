#pragma once

#include <string>
#include <utility>
#include <vector>

#include "stats/series.hpp"

namespace profrun::report::html {

/// Each rank's seconds over the steps, with a legend. A cell that stands for several ranks or steps
/// shows their greatest. There is at least one rank, and no series is empty.
std::string draw_heat_map(const std::vector<std::pair<int, const stats::Series*>>& ranks);

}  // namespace profrun::report::html
