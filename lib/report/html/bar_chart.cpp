#include "report/html/bar_chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "report/html/axis.hpp"
#include "report/html/markup.hpp"
#include "report/numbers.hpp"

namespace profrun::report::html {

std::string draw_bars(const std::string& label, const std::vector<std::string>& parts,
                      const std::vector<Bar>& bars) {
  const auto total = [](const Bar& bar) {
    return std::accumulate(bar.seconds.begin(), bar.seconds.end(), 0.0);
  };
  const auto letters = [](const Bar& bar) { return static_cast<double>(bar.label.size()); };
  const Axis x{0, std::max(total(std::ranges::max(bars, {}, total)), 1e-12),
               std::max(64.0, 7 * letters(std::ranges::max(bars, {}, letters)) + 8), 890};
  const int pitch = bars.size() > 12 ? 16 : 24;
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
          R"(<rect class="{0}" x="{1:.1f}" y="{2}" width="{3:.1f}" height="{4}"><title>{0}: {5}</title></rect>)",
          parts[part], from, y, width, pitch - 4, duration_text(bar.seconds[part]));
    }
    shapes += fmt::format(
        R"(<text x="{0:.0f}" y="{1}" class="end">{2}</text><text x="{3:.0f}" y="{1}">{4}</text>)",
        x.from - 6, y + pitch / 2 + 2, escaped(bar.label), x.at(sum) + 6, duration_text(sum));
    y += pitch;
  }
  std::string legend;
  for (size_t part = 0; part < parts.size(); ++part) {
    if (is_used[part]) legend += key(parts[part], parts[part]);
  }
  return fmt::format(R"(<p>{}</p><svg viewBox="0 0 960 {}" role="img" aria-label="{}">{}</svg>)",
                     legend, y, escaped(label), shapes);
}

}  // namespace profrun::report::html
