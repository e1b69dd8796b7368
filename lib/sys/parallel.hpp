#pragma once

#include <cstddef>
#include <functional>

namespace profrun::sys {

/// Calls `work` once for each index below `count`, on all cores. If calls throw, the others still
/// run, and the exception of the lowest index is thrown at the end.
void for_each_in_parallel(size_t count, const std::function<void(size_t)>& work);

}  // namespace profrun::sys
