#pragma once

namespace profrun::native {

/// See watch_crashes() in _native.pyi.
void watch_crashes(const char* path_prefix, int rank, bool is_worker, int dump_signal,
                   int dump_descriptor, bool may_wrap_handlers);
bool dump_stacks_on(int signal);

}  // namespace profrun::native
