#pragma once

#include <cstdint>

/// This process's memory, in bytes.
namespace profrun::sys {

int64_t resident_memory();

/// How much more the process can get before an allocation fails or the kernel kills it. What the
/// host and the cgroups have left is divided between `sharers` processes.
int64_t memory_left(int64_t sharers);

}  // namespace profrun::sys
