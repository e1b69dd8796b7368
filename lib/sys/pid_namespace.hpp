#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

/// A process in a container of its own has an inner id there, and an outer id in our namespace.
namespace profrun::sys {

/// Names the PID namespace of this process. Zero if that is unknown.
int64_t own_pid_namespace();

/// The outer id of the descendant whose id in `pid_namespace` is `inner`. None if it is gone.
std::optional<pid_t> outer_pid(int64_t pid_namespace, pid_t inner);
/// The outer id of a thread, given its inner id and the outer id of its process.
std::optional<pid_t> outer_thread_id(pid_t process, pid_t inner);

}  // namespace profrun::sys
