#pragma once

#include <set>
#include <vector>

#include "analysis/places/frame_traits.hpp"
#include "stats/stack_samples.hpp"

namespace profrun::analysis {

using sampler::NodeId;

/// For each stack of a call tree: where the user's own code is in it, and what goes on around that.
class StackTraits {
 public:
  /// The package that the job was started from is the user's, wherever it is installed.
  struct Stack {
    NodeId user = 0;        ///< The innermost frame of the user's; zero if there is none.
    NodeId package = 0;     ///< The innermost frame of an installed package.
    unsigned anywhere = 0;  ///< The traits of all frames.
    unsigned below = 0;     ///< Those of `user`, and of the frames that it has called.

    /// Whether it has any of `traits`.
    [[nodiscard]] bool has(unsigned traits) const { return (anywhere & traits) != 0; }
    [[nodiscard]] bool calls(unsigned traits) const { return (below & traits) != 0; }
  };

  explicit StackTraits(const sampler::CallTree& tree) : tree_(tree) { extend(); }
  /// With the lines' texts, and with how often each line was sampled.
  explicit StackTraits(const stats::StackSamples& samples);
  /// Takes in the stacks that the tree has gained.
  void extend();

  [[nodiscard]] const Stack& operator[](NodeId stack) const { return stacks_[stack]; }
  /// Of the stack's innermost frame alone.
  [[nodiscard]] const FrameTraits& innermost(NodeId stack) const {
    return frames_[tree_[stack].frame];
  }
  [[nodiscard]] const sampler::CallTree& tree() const { return tree_; }
  /// The node that stands for a stack in a report: its `user`, else its `package`, else itself.
  [[nodiscard]] NodeId place_of(NodeId stack) const;
  /// The next frame of the user's above this one; zero if there is none.
  [[nodiscard]] NodeId caller_of(NodeId node) const;
  /// Null if the text of the node's line is not known.
  [[nodiscard]] const store::SourceLine* source_of(NodeId node) const;
  /// Whether the node's line is on nearly every sample of the training.
  [[nodiscard]] bool spans_training(NodeId node) const {
    return spanning_.contains(tree_[node].frame);
  }

 private:
  const sampler::CallTree& tree_;
  const stats::StackSamples* samples_ = nullptr;
  std::set<std::string, std::less<>> own_packages_;
  std::set<sampler::FrameId> spanning_;
  std::vector<FrameTraits> frames_;
  std::vector<Stack> stacks_{1};
};

}  // namespace profrun::analysis
