#pragma once

#include <cstdint>
#include <optional>

#include "sys/fields.hpp"

namespace profrun::analysis {

/// Where a rank of a running job is. Times are in seconds.
struct RankStatus {
  int rank = 0;
  int64_t steps = 0;      ///< How many training steps it has ended.
  int64_t last_step = 0;  ///< This and all but `is_capturing` mean nothing without a step.
  std::optional<int64_t> total;
  std::optional<double> step_time;
  std::optional<double> samples_per_second;
  std::optional<int64_t> consumed_samples;
  std::optional<double> time_left;
  bool is_capturing = false;
  int64_t capturing_since = 0;
  PROFRUN_FIELDS(rank, steps, last_step, total, step_time, samples_per_second, consumed_samples,
                 time_left, is_capturing, capturing_since)
};

}  // namespace profrun::analysis
