#include <numeric>

#include "analysis/findings/rules.hpp"
#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"

namespace profrun::analysis::rules {
namespace {

/// The periods to try, the shortest first. A sample of the steps shows only multiples of the
/// period.
std::set<int64_t> candidates(const std::vector<int64_t>& stalled) {
  constexpr size_t max_gaps = 32;
  std::set<int64_t> periods;
  for (size_t i = 2; i < std::min(stalled.size(), max_gaps); ++i) {
    const int64_t gap = stalled[i] - stalled[i - 1];
    periods.insert({gap, std::gcd(gap, stalled[i - 1] - stalled[i - 2])});
  }
  std::erase_if(periods, [](int64_t period) { return period < 2; });
  return periods;
}

}  // namespace

std::optional<Period> period_of(const TimeTable& table,
                                const std::function<double(const Cell&)>& time, double least) {
  const std::vector<Row>& rows = table.rows;
  if (rows.size() < 2 * min_stalls) return std::nullopt;
  std::vector<double> excess = to_vector(
      rows, [&](const Row& row) { return time(*std::ranges::max_element(row.cells, {}, time)); });
  const double usual = quantile(excess, 0.4);
  for (double& each : excess) each -= usual;
  // A share of the third largest, so that one or two hiccups do not set the bar.
  std::vector<double> sorted = excess;
  std::ranges::sort(sorted, std::greater());
  const double bar = std::max(0.4 * sorted[min_stalls - 1], min_cost * table.step_time);
  std::vector<int64_t> stalled;
  for (size_t i = 0; i < excess.size(); ++i) {
    if (excess[i] > bar) stalled.push_back(rows[i].step->step);
  }

  // Most steps that are due must stall, and most stalls must be due.
  const auto fit = [&](int64_t steps, const auto& is_due) -> std::optional<Period> {
    size_t due = 0;
    size_t hits = 0;
    double total = 0;
    for (size_t i = 0; i < excess.size(); ++i) {
      if (!is_due(*rows[i].step)) continue;
      ++due;
      hits += excess[i] > bar ? 1U : 0U;
      total += excess[i];
    }
    if (hits < min_stalls || 4 * hits < 3 * std::max(due, stalled.size()) ||
        2 * due > excess.size() + 1 || total < least * static_cast<double>(excess.size())) {
      return std::nullopt;
    }
    return Period{steps, total / static_cast<double>(due)};
  };
  if (const auto by_epoch =
          fit(0, [](const JobStep& step) { return step.ranks.front().record->begins_epoch; }))
    return by_epoch;
  for (const int64_t period : candidates(stalled)) {
    std::map<int64_t, int> counts;  // By remainder.
    for (const int64_t step : stalled) ++counts[step % period];
    const int64_t remainder =
        std::ranges::max_element(counts, {}, [](const auto& each) { return each.second; })->first;
    if (const auto found =
            fit(period, [&](const JobStep& step) { return step.step % period == remainder; }))
      return found;
  }
  return std::nullopt;
}

}  // namespace profrun::analysis::rules
