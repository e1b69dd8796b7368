#pragma once

#include <map>

#include "analysis/places/place.hpp"
#include "analysis/places/stack_traits.hpp"
#include "stats/stack_samples.hpp"

namespace profrun::analysis {

/// Sampled time by stack.
struct StackTimes {
  std::map<NodeId, double> seconds;
  stats::SampleWeight total;

  void add(NodeId stack, const stats::SampleWeight& weight) {
    seconds[stack] += weight.seconds;
    total += weight;
  }
  void add(const StackTimes& other, double factor = 1);
  /// Adds a rank's samples, as far as `is_wanted(key)`.
  template <typename Predicate>
  void add_if(const stats::StackSamples& samples, int rank, const Predicate& is_wanted) {
    const auto table = samples.ranks.find(rank);
    if (table == samples.ranks.end()) return;
    for (const auto& [key, weight] : table->second) {
      if (is_wanted(key)) add(key.stack, weight);
    }
  }
};

/// The costliest places among some stacks, which together have the share `whole`.
Places places_of(const StackTraits& traits, const StackTimes& times, double whole);
/// The places in which `more` exceeds `less` by most. Their excesses together have the share
/// `whole`.
Places places_of_excess(const StackTraits& traits, const StackTimes& more, const StackTimes& less,
                        double whole);

/// Where the main threads of all ranks, or of one, spent the whole run.
Places hot_spots(const StackTraits& traits, const stats::StackSamples& samples,
                 std::optional<int> rank = std::nullopt);

}  // namespace profrun::analysis
