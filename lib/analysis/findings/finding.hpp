#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace profrun::analysis {

enum class Cause {
  straggler,
  imbalance,
  data,
  gc,
  checkpoint,
  contention,
  exposed_communication,
  gpu_idle,
  throttling,
  slowdown,
  non_finite,
};

inline std::string_view name_of(Cause cause) {
  constexpr std::array<std::string_view, 11> names = {"straggler",
                                                      "imbalance",
                                                      "data",
                                                      "gc",
                                                      "checkpoint",
                                                      "contention",
                                                      "exposed-communication",
                                                      "gpu-idle",
                                                      "throttling",
                                                      "slowdown",
                                                      "non-finite"};
  return names[static_cast<size_t>(cause)];
}

/// A cause that costs less than this is not reported.
inline constexpr double least_cost = 0.05;

struct Finding {
  Cause cause;
  std::vector<int> ranks;
  double cost;  ///< The share of the steady state's time that a fix would give back.
  std::string message;
  std::string advice;
};

using Findings = std::vector<Finding>;

}  // namespace profrun::analysis
