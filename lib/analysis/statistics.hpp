#pragma once

#include <span>
#include <vector>

/// All take at least one value.
namespace profrun::analysis {

double mean(std::span<const double> values);
/// Interpolated, with `share` from 0 to 1.
double quantile(std::span<const double> values, double share);
inline double median(std::span<const double> values) { return quantile(values, 0.5); }
/// Of a sample; zero for a single value.
double variance(std::span<const double> values);
/// Student's t distribution has 95% of its weight below this.
double t_95(double degrees_of_freedom);

}  // namespace profrun::analysis
