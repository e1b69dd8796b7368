#pragma once

#include <span>
#include <vector>

/// Each function needs at least one value.
namespace profrun::analysis {

double mean(std::span<const double> values);
/// Interpolated, with `share` from 0 to 1.
double quantile(std::span<const double> values, double share);
inline double median(std::span<const double> values) { return quantile(values, 0.5); }
/// The sample variance; zero for a single value.
double variance(std::span<const double> values);
/// Pearson's, of two series of the same length; zero if either is constant.
double correlation(std::span<const double> first, std::span<const double> second);
/// The 95th percentile of Student's t distribution.
double t_95(double degrees_of_freedom);

}  // namespace profrun::analysis
