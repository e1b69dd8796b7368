#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "trace/model.hpp"

namespace profrun::trace {

/// Writes Chrome trace JSON in torch.profiler's dialect, which Perfetto and PyTorch's tools read.
void write(const Trace& trace, const std::filesystem::path& path);

/// Gives the JSON of each event, with times counted from `base`.
void for_each_event(const Trace& trace, Nanos base,
                    const std::function<void(std::string_view)>& emit);

}  // namespace profrun::trace
