#pragma once

#include <filesystem>

#include "trace/model.hpp"

/// Writes the trace files of a run directory.
namespace profrun::trace {

enum class Compression { none, gzip };

/// Writes `trace` as Chrome trace JSON.
void package(const Trace& trace, const std::filesystem::path& to, Compression compression);

/// Copies a trace that torch.profiler exported, and puts the events of `extra` into it.
void package_with(const Trace& extra, const std::filesystem::path& from,
                  const std::filesystem::path& to, Compression compression);

}  // namespace profrun::trace
