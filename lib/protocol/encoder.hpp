#pragma once

#include <functional>
#include <string_view>

#include "protocol/event.hpp"

namespace profrun::protocol {

/// The most bytes that the encoder spends on a name, and on a string. Longer ones are cut.
inline constexpr size_t max_name_bytes = 512;
inline constexpr size_t max_string_bytes = 3000;

/// Writes an event as one or more lines, each short enough for a pipe to take it atomically: what
/// does not fit a step goes ahead of it in `agent.part` events. A line begins with a newline as
/// well, so that another writer's unfinished line cannot spoil it.
void encode(int rank, const Payload& payload, const std::function<void(std::string_view)>& write);

}  // namespace profrun::protocol
