#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

/// A process in a container of its own knows itself by another id than we do.
namespace profrun::sys {

/// Names the PID namespace of this process. Zero if that is unknown.
int64_t own_pid_namespace();

/// Our id for the descendant that has `inner` in that namespace. None if it is gone.
std::optional<pid_t> outer_pid(int64_t pid_namespace, pid_t inner);
/// The same for one of the threads of `process`, which is our id.
std::optional<pid_t> outer_thread_id(pid_t process, pid_t inner);

}  // namespace profrun::sys
