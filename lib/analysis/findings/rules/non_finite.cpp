#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {
namespace {

/// Training steps whose results are not numbers were spent for nothing.
double cost_of(const NonFinite& metric) {
  if (metric.first.stage != protocol::Stage::fit) return 0;
  return static_cast<double>(metric.count) / static_cast<double>(metric.values);
}

/// The metric that first was not finite, among those that cost `least_cost`, and the ranks on which
/// that happened at the same step.
struct Onset {
  NonFinite metric;
  std::vector<int> ranks;  ///< Empty if there is no such metric.

  Onset(const stats::Run& run, double least_cost) {
    for (const auto& [number, rank] : run.ranks) {
      for (const auto& [stage, stats] : rank.stages) {
        for (const auto& [name, each] : stats.metrics) {
          if (!each.first_non_finite) continue;
          const NonFinite found{name, *each.first_non_finite, each.non_finite,
                                each.finite + each.non_finite, rank.facts.runs_on_jax == 1};
          if (cost_of(found) >= least_cost) add(number, found);
        }
      }
    }
  }

  void add(int rank, const NonFinite& found) {
    if (ranks.empty() || found.first < metric.first) {
      metric = found;
      ranks = {rank};
    } else if (found.first == metric.first && ranks.back() != rank) {
      ranks.push_back(rank);
    }
  }
};

}  // namespace

/// The first metric that was NaN or infinite. If it was seldom so, as a gradient norm is under a
/// loss scaler, also the first metric that was so far more often.
Matches non_finite(const Input& input) {
  const Onset first(input.run, 0);
  if (first.ranks.empty()) return {};
  Matches matches = {{first.ranks, cost_of(first.metric), first.metric}};
  const Onset worse(input.run, 2 * cost_of(first.metric) + min_cost);
  if (!worse.ranks.empty()) matches.push_back({worse.ranks, cost_of(worse.metric), worse.metric});
  return matches;
}

}  // namespace profrun::analysis::rules
