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
  int64_t shared = 0;  ///< The part of `now` that is shared memory.
};
/// None if the process is gone.
std::optional<ResidentMemory> resident_memory_of(pid_t pid);
/// The pages that the process shares with no other, not even with the one that forked it.
int64_t private_memory_of(pid_t pid);
/// All of the host's shared memory and tmpfs.
int64_t host_shared_memory();

/// What the host and this process's cgroups have left, whichever is less.
struct SharedLimit : MemoryLimit {
  bool is_cgroups = false;
};
SharedLimit shared_memory_limit();

/// How much more this process can get before an allocation fails or the kernel kills it. What the
/// host and the cgroups have left is divided between `sharers` processes.
int64_t memory_left(int64_t sharers);

}  // namespace profrun::sys
