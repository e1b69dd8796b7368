#pragma once

#include <functional>
#include <string_view>

#include "trace/model.hpp"

namespace profrun::trace {

using Emit = std::function<void(std::string_view)>;

/// Gives, piece by piece, Chrome trace JSON in torch.profiler's dialect, which Perfetto and
/// PyTorch's tools read.
void write(const Trace& trace, const Emit& emit);

/// Gives the JSON of each event, with times counted from `base`.
void for_each_event(const Trace& trace, Nanos base, const Emit& emit);

}  // namespace profrun::trace
