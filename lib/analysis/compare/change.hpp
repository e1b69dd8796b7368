#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

/// The difference between two sets of runs in one figure, and how far noise may explain it.
namespace profrun::analysis {

/// One run's value of a figure, such as its median step.
struct Estimate {
  double value = 0;
  /// The figure's variance between the fifths of the run, if it is known step by step.
  std::optional<double> variance;
  /// The variance of the fifths' medians. It leaves out stalls, which may recur in every run.
  double median_variance = 0;
};

/// Needs at least five steps.
Estimate estimate_of(std::span<const double> steps, double (*statistic)(std::span<const double>));

/// Seconds a step, on each side.
struct Change {
  std::string name;
  double base = 0;
  double fresh = 0;
  /// Half of the 90% interval of the difference. None if nothing shows how much it varies.
  std::optional<double> margin;

  [[nodiscard]] double growth() const { return fresh - base; }
  [[nodiscard]] bool is_significant() const { return std::abs(growth()) > margin.value_or(0); }
};

Change change_between(std::string name, const std::vector<Estimate>& base,
                      const std::vector<Estimate>& fresh);

}  // namespace profrun::analysis
