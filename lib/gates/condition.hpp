#pragma once

#include <string>
#include <vector>

namespace profrun::gates {

/// The argument of --fail-if: KEY OP NUMBER.
struct Condition {
  /// Throws std::invalid_argument with the cause.
  static Condition parse(const std::string& text);

  [[nodiscard]] bool holds(double value) const;

  std::string key;
  /// The key cut at its first and last dot only, since a metric's name may have dots:
  /// "metrics.val.acc.last" gives "metrics", "val.acc" and "last".
  std::vector<std::string> path;
  bool is_above = false;
  bool or_equal = false;
  double limit = 0;
};

}  // namespace profrun::gates
