#pragma once

#include <optional>
#include <string>

#include "sampler/runtime.hpp"

namespace profrun::sampler {

/// The start of what a `str` or a `bytes` holds, and where that lies.
struct Contents {
  uintptr_t address = 0;
  std::string bytes;
  /// Of a `str`: the bytes in each character.
  size_t character_size = 1;
};

/// None if the object is of another type. `limit` counts characters or bytes.
std::optional<Contents> read_str(const RemoteMemory& memory, const Runtime& runtime,
                                 uintptr_t object, size_t limit);
std::optional<Contents> read_bytes(const RemoteMemory& memory, const Runtime& runtime,
                                   uintptr_t object, size_t limit);

/// A lone surrogate, which stands for an undecodable byte in a path, becomes U+FFFD.
std::string to_utf8(const Contents& text);

}  // namespace profrun::sampler
