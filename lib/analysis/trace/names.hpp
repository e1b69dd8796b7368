#pragma once

#include <algorithm>
#include <string_view>

namespace profrun::analysis {

/// Whether the name of a kernel, an operator or a range contains `part`.
inline bool has(std::string_view name, std::string_view part) {
  return name.find(part) != std::string_view::npos;
}

inline bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return has(text, part); });
}

}  // namespace profrun::analysis
