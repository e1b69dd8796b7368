#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "report/numbers.hpp"
#include "report/render/html/axis.hpp"
#include "report/render/html/markup.hpp"

namespace profrun::report::html {

std::string draw(const Timeline& timeline) {
  constexpr int row_height = 24;
  const Axis x{0, timeline.length, 64, 936};
  std::set<size_t> used;
  std::string shapes;
  int y = 0;
  for (const Timeline::Lane& lane : timeline.lanes) {
    for (const auto& [part, start, end] : lane.spans) {
      if (end <= start) continue;
      used.insert(part);
      shapes += fmt::format(
          R"(<rect fill="{}" x="{:.1f}" y="{}" width="{:.1f}" height="{}"><title>{}: {}, from {}</title></rect>)",
          timeline.parts[part].color, x.at(start), y, std::max(x.at(end) - x.at(start), 0.6),
          row_height - 4, escaped(timeline.parts[part].name), duration_text(end - start),
          duration_text(start));
    }
    shapes += fmt::format(R"(<text x="{:.0f}" y="{}" class="end">{}</text>)", x.from - 6,
                          y + row_height / 2 + 2, escaped(lane.label));
    y += row_height;
  }
  // The ticks are round in the unit that the length is shown in.
  const auto [unit, seconds] = timeline.length > 18000 ? std::pair("h", 3600.0)
                               : timeline.length > 600 ? std::pair("min", 60.0)
                                                       : std::pair("s", 1.0);
  for (const double tick : Axis{0, timeline.length / seconds, x.from, x.to}.ticks(8)) {
    shapes += fmt::format(R"(<text x="{:.1f}" y="{}" class="mid">{:g} {}</text>)",
                          x.at(tick * seconds), y + 10, tick, unit);
  }
  std::string legend;
  for (const size_t part : used)
    legend += legend_entry(fmt::format(R"(style="background:{}")", timeline.parts[part].color),
                           timeline.parts[part].name);
  return fmt::format(
      R"(<p>{}</p><svg viewBox="0 0 960 {}" role="img" aria-label="Timeline">{}</svg>{})", legend,
      y + 16, shapes, note(timeline.note));
}

}  // namespace profrun::report::html
