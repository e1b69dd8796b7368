#pragma once

#include <chrono>
#include <string>

#include "report/interval.hpp"

namespace profrun::report {

/// The line for an interval and any timers block, with newlines.
std::string progress_text(const IntervalSummary& interval, const ProgressOptions& options,
                          std::chrono::system_clock::time_point now);

/// Whether Megatron's line shows this metric as a loss, having no field of its own for it.
bool prints_as_loss(const std::string& metric);

}  // namespace profrun::report
