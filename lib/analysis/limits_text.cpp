#include "analysis/limits_text.hpp"

#include <fmt/format.h>

#include "analysis/wording.hpp"

namespace profrun::analysis {

std::string throttling_text(const stats::LimitStats& limits) {
  const std::optional<double> share = limits.throttled_share();
  if (!share || !limits.cpu_quota) return "";
  const double cores = limits.cpu_quota->cores;
  return fmt::format(
      "has a CPU quota of {:.4g} core{}, which throttled it in {} of the scheduler's periods",
      cores, cores == 1 ? "" : "s", percent_text(*share));
}

std::string last_memory_text(const stats::LimitStats& limits) {
  if (!limits.memory_left || !limits.memory_limit) return "";
  const bool is_near = limits.is_memory_near_limit();
  const std::string fall =
      is_near && limits.bytes_taken_per_second > 0
          ? ", and falling by " + bytes_text(limits.bytes_taken_per_second) + " a second"
          : "";
  return fmt::format("memory was {} the limit at the last reading, with {} left of the {}'s {}{}{}",
                     is_near ? "near" : "far from",
                     bytes_text(static_cast<double>(*limits.memory_left)),
                     limits.is_cgroups_limit ? "cgroup" : "host",
                     bytes_text(static_cast<double>(*limits.memory_limit)), fall,
                     is_near ? ". If the launcher was killed, that is the likely cause" : "");
}

}  // namespace profrun::analysis
