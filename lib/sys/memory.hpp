#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

#include "sys/cgroup.hpp"

/// Memory, in bytes.
namespace profrun::sys {

/// Of this process.
int64_t resident_memory();

struct ResidentMemory {
  int64_t now = 0;  ///< Without the pages of mapped files, which the kernel can take back.
  int64_t peak = 0;
};
/// None if the process is gone.
std::optional<ResidentMemory> resident_memory_of(pid_t pid);

/// What the host and this process's cgroups have left, whichever is less.
struct SharedLimit : MemoryLimit {
  bool is_cgroups = false;
};
SharedLimit shared_memory_limit();

/// How much more this process can get before an allocation fails or the kernel kills it. What the
/// host and the cgroups have left is divided between `sharers` processes.
int64_t memory_left(int64_t sharers);

}  // namespace profrun::sys
