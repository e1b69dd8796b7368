#include "analysis/statistics.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <vector>

namespace profrun::analysis {

double mean(std::span<const double> values) {
  return std::accumulate(values.begin(), values.end(), 0.0) / static_cast<double>(values.size());
}

double quantile(std::span<const double> values, double share) {
  std::vector<double> all(values.begin(), values.end());
  const double place = share * static_cast<double>(all.size() - 1);
  const auto below = all.begin() + static_cast<ptrdiff_t>(place);
  std::ranges::nth_element(all, below);
  const double above = below + 1 == all.end() ? *below : *std::min_element(below + 1, all.end());
  return *below + (above - *below) * (place - std::floor(place));
}

double variance(std::span<const double> values) {
  if (values.size() < 2) return 0;
  const double centre = mean(values);
  double squares = 0;
  for (const double value : values) squares += (value - centre) * (value - centre);
  return squares / static_cast<double>(values.size() - 1);
}

void Correlation::add(double first, double second) {
  const double first_off = first - first_mean_;
  const double second_off = second - second_mean_;
  first_mean_ += first_off / ++count_;
  second_mean_ += second_off / count_;
  first_squares_ += first_off * (first - first_mean_);
  second_squares_ += second_off * (second - second_mean_);
  products_ += first_off * (second - second_mean_);
}

double Correlation::value() const {
  const double spread = std::sqrt(first_squares_ * second_squares_);
  // Less than this is the rounding of equal values.
  return spread <= 1e-12 * count_ * std::abs(first_mean_ * second_mean_) ? 0 : products_ / spread;
}

double t_95(double degrees_of_freedom) {
  constexpr std::array<double, 4> first = {6.314, 2.920, 2.353, 2.132};
  const double n = std::max(degrees_of_freedom, 1.0);
  if (n < 5) return first[static_cast<size_t>(n) - 1];
  // The series in 1/n around the normal distribution; within 0.01 from here on.
  return 1.645 + 1.524 / n + 1.420 / (n * n);
}

}  // namespace profrun::analysis
