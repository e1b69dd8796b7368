#pragma once

#include <string>
#include <vector>

namespace profrun::report::html {

/// Maps the values from `low` to `high` onto a chart's coordinates from `from` to `to`.
struct Axis {
  double low;
  double high;  ///< Above `low`.
  double from;
  double to;
  bool is_log = false;

  [[nodiscard]] double at(double value) const;
  /// About `count` round values, none closer than `least_step`.
  [[nodiscard]] std::vector<double> ticks(int count, double least_step = 0) const;
};

/// About `count` step numbers, as labels along the x axis at height `y`.
std::string step_labels(const Axis& axis, double y, int count);

}  // namespace profrun::report::html
