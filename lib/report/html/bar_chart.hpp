#pragma once

#include <string>
#include <vector>

namespace profrun::report::html {

struct Bar {
  std::string label;
  std::vector<double> seconds;  ///< One for each part.
};

/// Stacked bars on one scale, with a legend. Each part's name is also its class in the style sheet.
std::string draw_bars(const std::string& label, const std::vector<std::string>& parts,
                      const std::vector<Bar>& bars);

}  // namespace profrun::report::html
