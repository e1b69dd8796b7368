#pragma once

#include <functional>
#include <string_view>

#include "protocol/event.hpp"

namespace profrun::protocol {

/// Writes an event as one or more lines, each short enough for a pipe to take it atomically: what
/// does not fit a step goes ahead of it in `agent.part` events.
void encode(int rank, const Payload& payload, const std::function<void(std::string_view)>& write);

}  // namespace profrun::protocol
