#include "report/render/html/axis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace profrun::report::html {

double Axis::at(double value) const {
  value = std::clamp(value, low, high);
  const double share =
      is_log ? std::log(value / low) / std::log(high / low) : (value - low) / (high - low);
  return from + (to - from) * share;
}

std::vector<double> Axis::ticks(int count, double least_step) const {
  std::vector<double> values;
  if (is_log) {
    const double decades = std::log10(high / low);
    const int stride = static_cast<int>(decades) / count + 1;
    for (auto power = static_cast<int>(std::floor(std::log10(low))); std::pow(10, power) <= high;
         power += stride) {
      values.push_back(std::pow(10, power));
      if (decades < 3) values.push_back(3 * values.back());
    }
    std::erase_if(values, [&](double value) { return value < low || value > high; });
    return values;
  }
  const double rough = std::max((high - low) / count, least_step);
  const double power = std::pow(10, std::floor(std::log10(rough)));
  const double step = power * (rough <= power       ? 1
                               : rough <= 2 * power ? 2
                               : rough <= 5 * power ? 5
                                                    : 10);
  const double first = std::ceil(low / step);
  for (int i = 0; i <= count && (first + i) * step <= high; ++i)
    values.push_back((first + i) * step + 0.0);  // Adding zero turns -0 into 0.
  return values;
}

std::string step_labels(const Axis& axis, double y, int count) {
  std::string text;
  // Step numbers of nine digits or more would overlap, so half as many are shown.
  for (const double step : axis.ticks(axis.high > 1e8 ? count / 2 : count, 1)) {
    text +=
        fmt::format(R"(<text x="{:.1f}" y="{}" class="mid">{:.0f}</text>)", axis.at(step), y, step);
  }
  return text;
}

}  // namespace profrun::report::html
