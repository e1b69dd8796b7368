#include "analysis/compare/change.hpp"

#include <algorithm>

#include "analysis/statistics.hpp"

namespace profrun::analysis {
namespace {

constexpr size_t parts_of_a_run = 5;

/// The estimates of one side's runs, taken together.
struct Pooled {
  explicit Pooled(const std::vector<Estimate>& estimates)
      : runs(static_cast<double>(estimates.size())) {
    std::vector<double> values;
    for (const Estimate& estimate : estimates) {
      values.push_back(estimate.value);
      within += estimate.variance.value_or(0) / runs;
      medians_within += estimate.median_variance / runs;
    }
    value = mean(values);
    between = variance(values);
  }

  /// The variance of `value`. A lone run is taken to differ from others as its parts do from each
  /// other, or as the other side's runs do.
  [[nodiscard]] double variance_of_mean(const Pooled& other) const {
    return runs > 1 ? std::max(between, medians_within / parts_of_a_run) / runs
                    : std::max(within, other.between);
  }

  double runs;
  double value = 0;
  double between = 0;  ///< The variance between runs.
  double within = 0;   ///< The mean variance within a run.
  double medians_within = 0;
};

}  // namespace

Estimate estimate_of(std::span<const double> steps, double (*statistic)(std::span<const double>)) {
  std::vector<double> parts;
  std::vector<double> medians;
  for (size_t part = 0; part < parts_of_a_run; ++part) {
    const size_t first = steps.size() * part / parts_of_a_run;
    const auto some = steps.subspan(first, steps.size() * (part + 1) / parts_of_a_run - first);
    parts.push_back(statistic(some));
    medians.push_back(median(some));
  }
  return {statistic(steps), variance(parts), variance(medians)};
}

Change change_between(std::string name, const std::vector<Estimate>& base,
                      const std::vector<Estimate>& fresh) {
  const Pooled before(base);
  const Pooled after(fresh);
  Change change{std::move(name), before.value, after.value};
  const double repeats = before.runs + after.runs - 2;
  if (repeats > 0 || base.front().variance) {
    change.margin = t_95(repeats > 0 ? repeats : 2 * (parts_of_a_run - 1)) *
                    std::sqrt(before.variance_of_mean(after) + after.variance_of_mean(before));
  }
  return change;
}

}  // namespace profrun::analysis
