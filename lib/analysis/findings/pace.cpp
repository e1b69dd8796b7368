#include "analysis/findings/pace.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <tuple>

#include "analysis/findings/thresholds.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {

std::vector<double> smoothed(Times times) {
  std::vector<double> result;
  result.reserve(times.size());
  for (size_t i = 0; i < times.size(); ++i) {
    result.push_back(median(times.subspan(std::clamp<size_t>(i, 2, times.size() - 3) - 2, 5)));
  }
  const double cap = quantile(
      result, 1 - static_cast<double>(min_stretch - 1) / static_cast<double>(result.size() - 1));
  for (double& time : result) time = std::min(time, cap);
  return result;
}

std::optional<size_t> rise_in(Times times, Times smooth) {
  const double total = std::accumulate(smooth.begin(), smooth.end(), 0.0);
  const auto count = static_cast<double>(smooth.size());
  double before = 0;
  double best = 0;
  size_t split = 0;
  for (size_t i = 1; i + min_stretch <= smooth.size(); ++i) {
    before += smooth[i - 1];
    const auto first = static_cast<double>(i);
    const double rise = (total - before) / (count - first) - before / first;
    const double score = rise * std::sqrt(first * (count - first));
    if (i >= min_stretch && score > best) std::tie(best, split) = std::pair(score, i);
  }
  if (split == 0) return std::nullopt;
  const Times fast = times.first(split);
  const Times slow = times.subspan(split);
  const bool is_clear =
      quantile(slow, 0.25) > quantile(fast, 0.75) && median(slow) > median(fast) * (1 + min_cost);
  return is_clear ? std::optional(split) : std::nullopt;
}

std::pair<size_t, size_t> worst_stretch(Times times, double limit) {
  std::pair<size_t, size_t> worst;
  double most = 0;
  double excess = 0;
  for (size_t first = 0, at = 0; at < times.size(); ++at) {
    // Capped, so that two spikes cannot join the steps between them.
    excess += std::min(times[at] - limit, limit / 4);
    if (excess <= 0) std::tie(first, excess) = std::pair(at + 1, 0.0);
    if (excess > most) std::tie(most, worst) = std::pair(excess, std::pair(first, at + 1 - first));
  }
  return worst;
}

}  // namespace profrun::analysis::rules
