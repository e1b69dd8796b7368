#pragma once

#include <string_view>
#include <variant>

#include "protocol/event.hpp"
#include "protocol/json_line.hpp"

namespace profrun::protocol {

/// A blank line, or an event that this version does not know.
struct Ignored {
  std::optional<std::string> event;  ///< The unknown event's name.
};

struct Rejected {
  Rejection why;
  std::optional<int> rank;  ///< If the line got as far as naming one.
};

using Parsed = std::variant<Ignored, Event, Rejected>;

/// Turns lines into events.
class Parser {
 public:
  Parsed parse(std::string_view line);

 private:
  JsonLine json_;
};

}  // namespace profrun::protocol
