#pragma once

#include "analysis/findings/rules.hpp"

/// The stack samples of the steady state, for the rules.
namespace profrun::analysis::rules {

using stats::SampleKey;
using stats::SampleWeight;

/// A rank with fewer steady samples is not judged by them.
inline constexpr double min_samples = 25;

inline bool is_steady(const SampleKey& key, stats::Role role = stats::Role::main) {
  return key.part == stats::RunPart::steady && key.role == role;
}

/// Whether the sample is a part of StepRecord::work().
inline bool is_work(const SampleKey& key) {
  return is_steady(key) &&
         (!key.phase || protocol::traits_of(*key.phase).kind == PhaseKind::compute);
}

template <typename Predicate>
StackTimes samples_of(const Input& input, const std::vector<int>& ranks,
                      const Predicate& is_wanted) {
  StackTimes times;
  for (const int rank : ranks) times.add_if(input.run.samples, rank, is_wanted);
  return times;
}

/// All steady samples of these ranks' main threads.
SampleWeight steady_weight(const Input& input, const std::vector<int>& ranks);

/// The share of a rank's steps in which the host set the pace, without its stalls: all of them
/// without a GPU, and else the part in which the GPU had caught up with the host.
double host_bound_share(const RankProfile& rank);

/// A cost that was measured by sampling, on the ranks that have much of it.
struct SampledCost {
  /// `share` gives the cost on one rank.
  SampledCost(const Input& input, const std::function<double(const RankProfile&)>& share);

  /// Whether the cost is at least min_cost, even without `doubt` and two standard errors.
  [[nodiscard]] bool is_clear(double doubt = 0) const;

  std::vector<int> ranks;
  double cost = 0;
  double samples = 0;
};

/// For a cause that takes the main thread's time in just the samples that are `is_wanted`.
SampledCost cost_of_samples(const Input& input,
                            const std::function<bool(const SampleKey&)>& is_wanted);

}  // namespace profrun::analysis::rules
