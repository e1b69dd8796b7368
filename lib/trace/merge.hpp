#pragma once

#include <filesystem>

#include "trace/writer.hpp"

namespace profrun::trace {

/// Gives, piece by piece, a trace that torch.profiler exported, with the events of `extra` in it.
void write_merged(const Trace& extra, const std::filesystem::path& from, const Emit& emit);

}  // namespace profrun::trace
