#pragma once

#include <string>
#include <string_view>

#include "report/document.hpp"

namespace profrun::report::html {

/// Any text, made safe for an element or a quoted attribute, and cut to `limit` characters.
std::string escaped(std::string_view text, size_t limit = 2000);

/// A paragraph in small print, or nothing if the text is empty.
std::string note(std::string_view text);

/// `attribute` gives the swatch its color: a class of the style sheet, or an inline style.
std::string legend_entry(std::string_view attribute, std::string_view label);

/// Each chart as inline SVG, with its legend and its note.
std::string draw(const BarChart& chart);
std::string draw(const LineChart& chart);
std::string draw(const ChartGrid& grid);
std::string draw(const HeatMap& map);
std::string draw(const Timeline& timeline);
/// Nested boxes and no SVG, so that the style sheet alone can zoom into the one that has the focus.
std::string draw(const FlameGraph& graph);

}  // namespace profrun::report::html
