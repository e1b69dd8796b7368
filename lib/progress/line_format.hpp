#pragma once

#include <chrono>
#include <string>

#include "progress/interval.hpp"

namespace profrun::progress {

/// An interval's progress line and its block of timers, each line ending in a newline.
std::string interval_text(const IntervalSummary& interval, const Options& options,
                          std::chrono::system_clock::time_point now);

/// Whether Megatron's line shows this metric as a loss, having no field of its own for it.
bool prints_as_loss(const std::string& metric);

}  // namespace profrun::progress
