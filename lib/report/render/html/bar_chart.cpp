#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "report/numbers.hpp"
#include "report/render/html/axis.hpp"
#include "report/render/html/markup.hpp"

namespace profrun::report::html {

std::string draw(const BarChart& chart) {
  using Bar = BarChart::Bar;
  const std::vector<BarChart::Part>& parts = chart.parts;
  const std::vector<Bar>& bars = chart.bars;
  const auto total = [](const Bar& bar) {
    return std::accumulate(bar.seconds.begin(), bar.seconds.end(), 0.0);
  };
  const auto letters = [](const Bar& bar) { return static_cast<double>(bar.label.size()); };
  const Axis x{0, std::max(total(std::ranges::max(bars, {}, total)), 1e-12),
               std::max(64.0, 7 * letters(std::ranges::max(bars, {}, letters)) + 8), 890};
  const int row_height = bars.size() > 12 ? 16 : 24;
  std::vector<bool> is_used(parts.size());
  std::string shapes;
  int y = 0;
  for (const Bar& bar : bars) {
    double sum = 0;
    for (size_t part = 0; part < parts.size(); ++part) {
      const double from = x.at(sum);
      const double width = x.at(sum += bar.seconds[part]) - from;
      if (width < 0.3) continue;
      is_used[part] = true;
      shapes += fmt::format(
          R"(<rect fill="{}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}: {}</title></rect>)",
          parts[part].color, from, y, width, row_height - 4, escaped(parts[part].name),
          duration_text(bar.seconds[part]));
    }
    shapes += fmt::format(
        R"(<text x="{0:.0f}" y="{1}" class="end">{2}</text><text x="{3:.0f}" y="{1}">{4}</text>)",
        x.from - 6, y + row_height / 2 + 2, escaped(bar.label), x.at(sum) + 6, duration_text(sum));
    y += row_height;
  }
  std::string legend;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (!is_used[part]) continue;
    legend +=
        legend_entry(fmt::format(R"(style="background:{}")", parts[part].color), parts[part].name);
  }
  return fmt::format(R"(<p>{}</p><svg viewBox="0 0 960 {}" role="img" aria-label="{}">{}</svg>{})",
                     legend, y, escaped(chart.label), shapes, note(chart.note));
}

}  // namespace profrun::report::html
