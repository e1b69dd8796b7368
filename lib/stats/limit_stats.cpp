#include "stats/limit_stats.hpp"

namespace profrun::stats {

void LimitStats::add(const store::Memory& reading, store::Time time, bool has_steps) {
  if (const std::optional<int64_t> left = reading.left ? reading.left : reading.left_in_cgroup) {
    if (memory_left && time > read_at)
      bytes_taken_per_second =
          static_cast<double>(*memory_left - *left) / protocol::Seconds(time - read_at).count();
    memory_left = left;
    memory_limit = reading.limit;
    is_cgroups_limit = !reading.left;
    read_at = time;
  }
  if (!reading.cpu_quota) return;
  const sys::CpuQuota& now = *reading.cpu_quota;
  if (has_steps && !quota_at_first_step) quota_at_first_step = now;
  const sys::CpuQuota first = quota_at_first_step.value_or(now);
  cpu_quota = {now.cores, now.periods - first.periods, now.throttled - first.throttled};
}

bool LimitStats::is_memory_near_limit() const {
  // A reading may be 3 s old when the journal is copied, and the copy 7 s old at a kill.
  constexpr double seconds_unseen = 10;
  return memory_left && memory_limit &&
         (*memory_left < *memory_limit / 10 ||
          static_cast<double>(*memory_left) < bytes_taken_per_second * seconds_unseen);
}

std::optional<double> LimitStats::throttled_share() const {
  // A burst of threads uses a quota up now and then, at little cost.
  constexpr int64_t fewest_periods = 5;
  constexpr double least_share = 0.2;
  if (!cpu_quota || cpu_quota->throttled < fewest_periods || cpu_quota->periods <= 0)
    return std::nullopt;
  const double share =
      static_cast<double>(cpu_quota->throttled) / static_cast<double>(cpu_quota->periods);
  return share >= least_share ? std::optional(std::min(share, 1.0)) : std::nullopt;
}

}  // namespace profrun::stats
