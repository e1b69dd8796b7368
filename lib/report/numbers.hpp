#pragma once

#include <string>

#include "analysis/wording.hpp"
#include "protocol/event.hpp"

/// Numbers as people read them.
namespace profrun::report {

using analysis::duration_text;
using analysis::steps_text;
using protocol::Seconds;

/// A whole number as an integer, and any other as Python's format(x, ".4").
std::string metric_text(double value);
/// The same for a number; a string is made printable.
std::string metric_text(const protocol::Value& value);

/// Milliseconds with three decimals, for a column.
std::string milliseconds(Seconds time);
/// "12.5%", or "-" if the whole is zero.
std::string share_text(Seconds part, Seconds whole);
/// "1.5 MiB".
std::string bytes_text(double bytes);
/// "12.3 G".
std::string si_text(double value);

}  // namespace profrun::report
