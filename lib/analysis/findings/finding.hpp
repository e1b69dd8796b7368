#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "analysis/places/place.hpp"

namespace profrun::analysis {

/// The kind of a finding, by its name in summary.json.
struct Cause {
  std::string_view name;
  bool operator==(const Cause&) const = default;
};

inline std::string_view name_of(Cause cause) { return cause.name; }

/// A figure behind a finding, by its name in summary.json.
struct Figure {
  std::string_view name;
  std::variant<int64_t, double, std::string> value;
};

struct Finding {
  Cause cause;
  std::vector<int> ranks;
  /// The share that a fix would give back: of the steady state, or of the wall time for the causes
  /// that lie outside it.
  double cost;
  std::string message;
  std::string advice;
  double seconds = 0;  ///< The cost as time.
  bool is_of_wall_time = false;
  Places where;  ///< Their shares are parts of `cost`.
  std::vector<Figure> evidence;
  std::vector<std::string> hosts;  ///< Those of `ranks`, if they stand out among the job's.
};

using Findings = std::vector<Finding>;

}  // namespace profrun::analysis
