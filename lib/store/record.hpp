#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "protocol/event.hpp"

namespace profrun::store {

using protocol::Time;

/// Source 0 is the launcher. The pipes follow in order, and then the spill files.
using SourceId = uint32_t;
inline constexpr SourceId launcher_source = 0;

/// A piece of one source's bytes, exactly as it arrived: it may begin and end inside a line.
struct Record {
  SourceId source = launcher_source;
  uint64_t offset = 0;  ///< Where the bytes begin in the source's stream. Repeats are skipped.
  Time time{};          ///< When the bytes arrived; zero if that is not known.
  std::string_view bytes;
};

using RecordSink = std::function<void(const Record&)>;

}  // namespace profrun::store
