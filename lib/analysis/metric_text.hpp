#pragma once

#include <string>

#include "protocol/event.hpp"

namespace profrun::analysis {

/// A whole number as an integer, and any other as Python's format(x, ".4"), which NeMo uses.
std::string metric_text(double value);
/// A number as above, or a string made printable.
std::string metric_text(const protocol::Value& value);

}  // namespace profrun::analysis
