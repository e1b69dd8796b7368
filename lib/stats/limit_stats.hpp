#pragma once

#include "store/readings.hpp"
#include "store/record.hpp"

namespace profrun::stats {

/// How near a launcher's processes have come to the limits that they share.
struct LimitStats {
  /// These four are of the latest reading. The bytes are as in store::Memory.
  std::optional<int64_t> memory_left;
  std::optional<int64_t> memory_limit;
  bool is_cgroups_limit = false;
  double bytes_taken_per_second = 0;  ///< Since the reading before.
  /// Its counts begin with the first reading after a step.
  std::optional<sys::CpuQuota> cpu_quota;

  void add(const store::Memory& reading, store::Time time, bool has_steps);
  /// Whether the limit was so near that it may have been reached before another reading was saved.
  [[nodiscard]] bool is_memory_near_limit() const;
  /// The share of the scheduler's periods in which the quota stopped the job, if that was often.
  [[nodiscard]] std::optional<double> throttled_share() const;

  store::Time read_at{};
  std::optional<sys::CpuQuota> quota_at_first_step;
  PROFRUN_FIELDS(memory_left, memory_limit, is_cgroups_limit, bytes_taken_per_second, cpu_quota,
                 read_at, quota_at_first_step)
};

}  // namespace profrun::stats
