#pragma once

#include "store/record.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {

/// Now, on the journal's clock.
inline store::Time wall_time() { return std::chrono::floor<store::Time>(sys::wall_now()); }

}  // namespace profrun::launch
