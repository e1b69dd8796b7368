#pragma once

#include <span>

/// Each function needs at least one value.
namespace profrun::analysis {

double mean(std::span<const double> values);
/// Interpolated, with `share` from 0 to 1.
double quantile(std::span<const double> values, double share);
inline double median(std::span<const double> values) { return quantile(values, 0.5); }
/// The sample variance; zero for a single value.
double variance(std::span<const double> values);
/// The 95th percentile of Student's t distribution.
double t_95(double degrees_of_freedom);

/// Pearson's correlation of a series of pairs, in constant memory.
class Correlation {
 public:
  void add(double first, double second);
  [[nodiscard]] bool is_empty() const { return count_ == 0; }
  /// Zero if either value is constant.
  [[nodiscard]] double value() const;

 private:
  double count_ = 0;
  double first_mean_ = 0;
  double second_mean_ = 0;
  // Sums over the differences from the means.
  double first_squares_ = 0;
  double second_squares_ = 0;
  double products_ = 0;
};

}  // namespace profrun::analysis
