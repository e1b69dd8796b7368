#pragma once

#include "protocol/json_line.hpp"

namespace profrun::protocol {

/// Reads the usual line, three times as fast as nlohmann/json: valid JSON in printable ASCII, with
/// no escapes. For any other it gives false, and that library decides and explains.
bool read_plain_json(std::string_view line, std::vector<JsonNode>& nodes);

}  // namespace profrun::protocol
