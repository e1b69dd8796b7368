#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>

namespace profrun::sampler {

using Symbols = std::map<std::string_view, uintptr_t>;

/// Those of `names` that a 64-bit ELF file exports, each with its distance from the start of the
/// file's first mapping. Stripping keeps these symbols. The keys are views of `names`.
Symbols exported_symbols(int fd, std::span<const std::string_view> names);

}  // namespace profrun::sampler
