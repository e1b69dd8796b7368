#pragma once

#include <filesystem>

namespace profrun::app {

/// The folder with the profrun package and its sitecustomize, found relative to this binary.
/// Throws std::runtime_error if it is missing, or cannot go on $PYTHONPATH.
std::filesystem::path python_path();

std::filesystem::path agent_library();

}  // namespace profrun::app
