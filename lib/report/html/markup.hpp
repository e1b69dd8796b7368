#pragma once

#include <string>
#include <string_view>

#include "report/table.hpp"

namespace profrun::report::html {

/// Any text, made safe for an element or a quoted attribute, and cut to `limit` characters.
std::string escaped(std::string_view text, size_t limit = 2000);

/// The table and its note, without the title. A long one is cut short.
std::string table_of(const TitledTable& exhibit);

/// A chart's legend entry; `style` is a class of the style sheet that has a fill.
std::string key(std::string_view style, std::string_view label);

}  // namespace profrun::report::html
