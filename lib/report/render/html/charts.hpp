#pragma once

#include <string>

#include "report/document.hpp"

/// Each chart as inline SVG, with its legend and its note.
namespace profrun::report::html {

std::string draw(const BarChart& chart);
std::string draw(const LineChart& chart);
std::string draw(const ChartGrid& grid);
std::string draw(const HeatMap& map);

}  // namespace profrun::report::html
