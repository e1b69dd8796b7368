#pragma once

#include "analysis/findings/rules.hpp"
#include "analysis/findings/table/steady_samples.hpp"

/// What the rules outside the steady state have in common. Their costs are shares of the wall time.
namespace profrun::analysis::rules {

inline WallShare share_of(const Input& input, double time) {
  return {time, input.time.wall, input.time.parts[TimeUse::steps]};
}

inline bool can_judge_wall_time(const Input& input) {
  return input.time.rank && input.time.is_real_time && input.job.can_be_judged();
}

/// The ranks that have at least half as much of `time` as the one with most.
template <typename Time>
std::vector<int> ranks_with_much(const stats::Run& run, const Time& time) {
  double most = 0;
  for (const auto& [number, rank] : run.ranks) most = std::max<double>(most, time(rank));
  std::vector<int> ranks;
  for (const auto& [number, rank] : run.ranks) {
    if (2 * time(rank) >= most) ranks.push_back(number);
  }
  return ranks;
}

}  // namespace profrun::analysis::rules
