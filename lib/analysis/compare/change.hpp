#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <vector>

/// The difference between two sets of runs in one figure, and how far noise may explain it.
namespace profrun::analysis {

/// One run's figure.
struct Reading {
  double value = 0;
  /// The variance of the same figure between the parts of the run, if it is known step by step.
  std::optional<double> variance;
  /// That of their medians. A stall at the same step of every run is no noise between runs.
  double usual_variance = 0;
};

/// Takes a few steps at least.
Reading reading_of(std::span<const double> steps, double (*statistic)(std::span<const double>));

/// Seconds a step, on each side.
struct Change {
  std::string name;
  double base = 0;
  double fresh = 0;
  /// Half of the 90% interval of the difference. None if nothing shows how much it varies.
  std::optional<double> margin;

  [[nodiscard]] double growth() const { return fresh - base; }
  [[nodiscard]] bool is_real() const { return std::abs(growth()) > margin.value_or(0); }
};

Change change_between(std::string name, const std::vector<Reading>& base,
                      const std::vector<Reading>& fresh);

}  // namespace profrun::analysis
