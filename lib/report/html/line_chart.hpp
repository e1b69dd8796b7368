#pragma once

#include <string>
#include <vector>

#include "stats/series.hpp"

namespace profrun::report::html {

struct LineChart {
  std::string label;
  int width = 0;
  int height = 0;
  bool is_time = false;  ///< In seconds: from zero, or on a log scale if spikes would flatten it.
  std::vector<std::pair<int64_t, int64_t>> windows;  ///< Each end is exclusive.
};

/// The mean as a line, in a band from the least value to the greatest. The series is not empty.
std::string draw(const LineChart& chart, const stats::Series& series);

}  // namespace profrun::report::html
