#pragma once

#include <filesystem>

#include "trace/model.hpp"

/// How an agent hands a window's spans to its launcher: in binary, so that the rank spends no time
/// on formatting. The file never leaves the node, and is no part of a run directory.
namespace profrun::trace {

void dump(const Trace& trace, const std::filesystem::path& path);

/// Throws std::runtime_error with the cause.
Trace load_dump(const std::filesystem::path& path);

}  // namespace profrun::trace
