#pragma once

#include "analysis/findings/input.hpp"

/// The stack samples of the steady state, for the rules.
namespace profrun::analysis::rules {

using stats::SampleKey;
using stats::SampleWeight;

inline bool is_steady(const SampleKey& key, stats::Role role = stats::Role::main) {
  return key.part == stats::RunPart::steady && key.role == role;
}

/// Whether the sample is outside the stalls and the waiting.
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

/// The samples of the processes or threads that work for these ranks, while they do not wait on a
/// queue: a loader's workers, and those that run the user's code.
StackTimes helpers_at_work(const Input& input, const std::vector<int>& ranks, stats::Role role);

/// The share of some samples' time in which their stack has any of `traits`.
double share_with(const Input& input, const StackTimes& times, unsigned traits);

/// All steady samples of these ranks' main threads.
SampleWeight steady_weight(const Input& input, const std::vector<int>& ranks);

/// Whether a rank on a GPU may only be waiting for it, in a call that needs a result.
inline bool may_await_device(const StackTraits::Stack& stack) {
  return stack.calls(awaiting_device) && !stack.calls(module_call | other_library);
}

/// The share of a rank's steps in which the host set the pace. Without a GPU that is all of them.
/// With one, it is the intervals at whose end the GPU had caught up with the host, less the stalls
/// and the time without a CPU, and no more than the time in which the host was not waiting for it.
double host_bound_share(const Input& input, const RankProfile& rank);

}  // namespace profrun::analysis::rules
