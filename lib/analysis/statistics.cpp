#include "analysis/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace profrun::analysis {

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double quantile(std::span<const double> values, double share) {
  std::vector<double> sorted(values.begin(), values.end());
  std::ranges::sort(sorted);
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  const size_t above = std::min(below + 1, sorted.size() - 1);
  return sorted[below] + (sorted[above] - sorted[below]) * (place - static_cast<double>(below));
}

double variance(std::span<const double> values) {
  if (values.size() < 2) return 0;
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return squares / static_cast<double>(values.size() - 1);
}

double correlation(std::span<const double> first, std::span<const double> second) {
  const double spread = std::sqrt(variance(first) * variance(second));
  const double first_mean = mean(first);
  const double second_mean = mean(second);
  // Less than this is the rounding of equal values.
  if (spread <= 1e-12 * std::abs(first_mean * second_mean)) return 0;
  double products = 0;
  for (size_t i = 0; i < first.size(); ++i)
    products += (first[i] - first_mean) * (second[i] - second_mean);
  return products / static_cast<double>(first.size() - 1) / spread;
}

double t_95(double degrees_of_freedom) {
  constexpr std::array<double, 4> first = {6.314, 2.920, 2.353, 2.132};
  const double n = std::max(degrees_of_freedom, 1.0);
  if (n < 5) return first[static_cast<size_t>(n) - 1];
  // The series in 1/n around the normal distribution; within 0.01 from here on.
  return 1.645 + 1.524 / n + 1.420 / (n * n);
}

}  // namespace profrun::analysis
