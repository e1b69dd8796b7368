#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace profrun::analysis {

/// The kind of a finding, by its name in summary.json.
struct Cause {
  std::string_view name;
  bool operator==(const Cause&) const = default;
};

inline std::string_view name_of(Cause cause) { return cause.name; }

struct Finding {
  Cause cause;
  std::vector<int> ranks;
  double cost;  ///< The share of the steady state's time that a fix would give back.
  std::string message;
  std::string advice;
};

using Findings = std::vector<Finding>;

}  // namespace profrun::analysis
