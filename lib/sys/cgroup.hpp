#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sys/fields.hpp"

/// The limits of this process's cgroups, of version 1 or 2. $PROFRUN_CGROUP_DIR names the folder of
/// one that is mounted elsewhere.
namespace profrun::sys {

struct MemoryLimit {
  int64_t bytes = INT64_MAX;
  int64_t left = INT64_MAX;  ///< With the cache, which the kernel can take back.
};
/// The one that has least left.
MemoryLimit cgroup_memory_limit();

/// How many processes the kernel has killed for lack of memory: in this process's cgroup, or on the
/// whole host if that has no count. None if it cannot be read.
std::optional<int64_t> count_oom_kills();

struct CpuQuota {
  double cores = 0;
  int64_t periods = 0;    ///< Those in which the cgroup has run. A period is usually 100 ms.
  int64_t throttled = 0;  ///< Those in which it has used its quota up, and was stopped.
  PROFRUN_FIELDS(cores, periods, throttled)
};
/// The smallest one, if there is any.
std::optional<CpuQuota> cgroup_cpu_quota();

/// The number after `name` at the start of a line, as in the files of /proc and of cgroups.
std::optional<int64_t> kernel_field(const std::string& text, const std::string& name);

}  // namespace profrun::sys
