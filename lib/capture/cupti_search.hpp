#pragma once

#include <filesystem>
#include <optional>
#include <vector>

namespace profrun::capture {

inline constexpr const char* cupti_variable = "PROFRUN_CUPTI_LIBRARY";
inline constexpr int oldest_cuda_major = 12;

/// Where to look for the libcupti of a CUDA major, best first, given where cudart is.
/// The last is a bare name, for the dynamic loader.
std::vector<std::filesystem::path> cupti_candidates(
    int major, const std::optional<std::filesystem::path>& cudart);

}  // namespace profrun::capture
