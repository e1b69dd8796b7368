#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "report/numbers.hpp"
#include "report/render/html/axis.hpp"
#include "report/render/html/markup.hpp"

namespace profrun::report::html {
namespace {

using Bin = stats::Series::Bin;

constexpr double left = 64;
constexpr double right = 24;
constexpr double top = 10;
constexpr double bottom = 24;

bool is_time(const LineChart& chart) { return chart.unit == LineChart::Unit::seconds; }

/// Times start at zero, or get a log scale if spikes would flatten the rest.
Axis value_axis(const LineChart& chart, const Bin& all, int height) {
  Axis axis{all.min, all.max, height - bottom, top};
  if (all.count == 0) return {0, 1, axis.from, axis.to};
  if (is_time(chart) && all.max > 12 * all.mean() && all.mean() > 0) {
    return {std::max<double>(all.min, all.mean() / 100) / 1.2, all.max * 1.2, axis.from, axis.to,
            true};
  }
  const double room = std::max({(axis.high - axis.low) * 0.05, std::abs(axis.high) * 1e-3, 1e-30});
  axis.low = is_time(chart) ? 0 : axis.low - room;
  axis.high += axis.high == 0 && all.min == 0 ? 1 : room;
  return axis;
}

std::string value_text(const LineChart& chart, double value) {
  if (chart.unit == LineChart::Unit::mebibytes) return fmt::format("{:.6g} MiB", value);
  return is_time(chart) && value > 0 ? duration_text(value) : fmt::format("{:.5g}", value);
}

std::string value_labels(const LineChart& chart, const Axis& y, const Axis& x, int height) {
  std::string text;
  for (const double value : y.ticks(height / 40)) {
    text += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" class="end">{}</text>)",
        x.from, y.at(value), x.to, x.from - 6, y.at(value) + 4, value_text(chart, value));
  }
  return text;
}

std::string window_marks(const LineChart& chart, const Axis& x, int height) {
  std::string path;
  for (const auto& [start, end] : chart.captured) {
    const double first = static_cast<double>(start) - 0.5;
    const double last = static_cast<double>(end) - 0.5;
    if (first > x.high || last < x.low) continue;
    path += fmt::format("M{0:.1f} {1}h{2:.1f}V{3}h-{2:.1f}z", x.at(first), top,
                        std::max(x.at(last) - x.at(first), 2.0), height - bottom);
  }
  return path.empty() ? path : fmt::format(R"(<path class="window" d="{}"/>)", path);
}

std::string svg(const LineChart& chart, int width, int height) {
  const stats::Series& series = chart.series;
  const std::vector<Bin>& bins = series.bins();
  const auto middle = [&](size_t bin) {
    return static_cast<double>(series.start(bin)) + static_cast<double>(series.width() - 1) / 2;
  };
  Bin all;
  for (const Bin& bin : bins) all += bin;
  const Axis x{static_cast<double>(series.start(0)) - 0.5,
               static_cast<double>(series.start(bins.size())) - 0.5, left, width - right};
  const Axis y = value_axis(chart, all, height);

  std::string line;
  std::string upper;
  std::string lower;
  std::string non_finite;
  for (size_t i = 0; i < bins.size(); ++i) {
    const auto point = [&](double value) {
      return fmt::format("{:.1f},{:.1f} ", x.at(middle(i)), y.at(value));
    };
    if (bins[i].has_non_finite) non_finite += fmt::format("M{:.1f} {}v8", x.at(middle(i)), top);
    if (bins[i].count == 0) continue;
    // The first point is given twice, so that a line of one point shows as a dot.
    line += line.empty() ? point(bins[i].mean()) + point(bins[i].mean()) : point(bins[i].mean());
    upper += point(bins[i].max);
    lower.insert(0, point(bins[i].min));
  }
  return fmt::format(
      R"(<svg viewBox="0 0 {} {}" role="img" aria-label="{}">{}{}{}<polygon class="band" points="{}{}"/>)"
      R"(<polyline class="line" points="{}"/>{}</svg>)",
      width, height, escaped(chart.label, 200), window_marks(chart, x, height),
      value_labels(chart, y, x, height), step_labels(x, height - 6, width / 90), upper, lower, line,
      non_finite.empty()
          ? ""
          : fmt::format(R"(<path class="non-finite" d="{}"><title>not finite</title></path>)",
                        non_finite));
}

}  // namespace

std::string draw(const LineChart& chart) {
  const int64_t steps = chart.series.width();
  return "<p>" + legend_entry(R"(class="line")", "mean") +
         legend_entry(R"(class="band")",
                      is_time(chart) ? "fastest to slowest" : "least to greatest") +
         (chart.captured.empty() ? "" : legend_entry(R"(class="window")", "captured")) + "</p>" +
         svg(chart, 960, 210) +
         note(chart.note + (steps > 1 ? fmt::format(" A point stands for {} steps.", steps) : ""));
}

std::string draw(const ChartGrid& grid) {
  std::string text = R"(<div class="many">)";
  for (const LineChart& chart : grid.charts)
    text +=
        fmt::format("<div><h3>{}</h3>{}</div>\n", escaped(chart.label, 120), svg(chart, 470, 160));
  return text + "</div>" + note(grid.note);
}

}  // namespace profrun::report::html
