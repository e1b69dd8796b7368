#pragma once

#include <map>
#include <set>
#include <span>

#include "store/readings.hpp"

namespace profrun::launch {

/// Samples, added up by their stack and state.
class SampleSums {
 public:
  void add(const store::Sample& sample);
  [[nodiscard]] std::vector<store::Sample> all() const;
  [[nodiscard]] protocol::Seconds time() const { return time_; }

 private:
  using Key = std::tuple<int, store::Role, sampler::Gil, sampler::NodeId, uint64_t, int64_t>;

  std::map<Key, store::Sample> sums_;
  protocol::Seconds time_{};
};

/// Gathers the next entry of samples for the journal.
class SampleBatch {
 public:
  sampler::Frames& frames() { return tree_.frames; }
  [[nodiscard]] const sampler::CallTree& tree() const { return tree_; }

  /// Leaves out the frames of Python's import machinery, but one for each import, and those of
  /// profrun's patches. The start-up gets only half of the tree, which compiling would fill.
  sampler::NodeId stack_of(std::span<const sampler::FrameId> frames, bool is_of_start_up);
  void add(const store::Sample& sample) { sums_.add(sample); }
  void add_problem(const std::string& problem);

  /// None if there is nothing new.
  std::optional<store::Samples> take();

 private:
  sampler::CallTree tree_;
  std::vector<bool> is_hidden_;  ///< By frame.
  SampleSums sums_;
  store::Samples next_;
  std::set<std::string> problems_;
};

}  // namespace profrun::launch
