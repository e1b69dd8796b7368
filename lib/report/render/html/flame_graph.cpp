#include <fmt/format.h>

#include <cmath>

#include "report/numbers.hpp"
#include "report/render/html/markup.hpp"

namespace profrun::report::html {

std::string draw(const FlameGraph& graph) {
  const double all = graph.boxes.front().seconds;
  std::string boxes;
  std::vector<double> callers;  // The seconds of the boxes that are still open.
  const auto close_down_to = [&](size_t depth) {
    for (; callers.size() > depth; callers.pop_back()) boxes += "</div>";
  };
  for (const FlameGraph::Box& box : graph.boxes) {
    close_down_to(box.depth);
    // Rounded down, so that a caller's callees always fit into one row.
    const double width =
        callers.empty() ? 100 : std::floor(1e4 * box.seconds / callers.back()) / 100;
    boxes += fmt::format(
        R"html(<div tabindex="0" style="width:{0:g}%"><span class="{1}" title="{2}: {3} ({4})">{2} <i>{4}</i></span>)html",
        width, std::array{"group", "user", "library"}[static_cast<size_t>(box.kind)],
        escaped(box.label, 200), duration_text(box.seconds),
        analysis::percent_text(box.seconds / all));
    callers.push_back(box.seconds);
  }
  close_down_to(0);
  return fmt::format(R"(<p>{}{}</p><div class="flame">{}</div>{})",
                     legend_entry(R"(class="user")", "your code"),
                     legend_entry(R"(class="library")", "libraries"), boxes, note(graph.note));
}

}  // namespace profrun::report::html
