#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "analysis/gpu.hpp"

/// What the JSON outputs have in common.
namespace profrun::report {

using Json = nlohmann::ordered_json;

inline constexpr int json_format = 1;

/// Null without device work.
Json gpu_json(const std::optional<analysis::GpuBreakdown>& gpu);

/// Indented, with a last newline; bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& json);

}  // namespace profrun::report
