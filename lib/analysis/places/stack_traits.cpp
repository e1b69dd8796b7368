#include "analysis/places/stack_traits.hpp"

namespace profrun::analysis {

StackTraits::StackTraits(const stats::StackSamples& samples)
    : tree_(samples.tree), samples_(&samples) {
  constexpr double nearly_all = 0.95;
  extend();
  std::map<stats::RunPart, std::vector<double>> by_part;
  for (const auto& [rank, table] : samples.ranks) {
    for (const auto& [key, weight] : table) {
      if (key.role != stats::Role::main) continue;
      by_part.try_emplace(key.part, tree_.size()).first->second[key.stack] += weight.seconds;
    }
  }
  // A job without steps has no steady part.
  const auto training = by_part.find(
      by_part.contains(stats::RunPart::steady) ? stats::RunPart::steady : stats::RunPart::unknown);
  if (training == by_part.end()) return;
  std::vector<double>& seconds = training->second;
  std::map<sampler::FrameId, double> by_frame;
  for (auto node = static_cast<NodeId>(tree_.size() - 1); node > 0; --node) {
    seconds[tree_[node].parent] += seconds[node];
    if (stacks_[node].user == node) by_frame[tree_[node].frame] += seconds[node];
  }
  for (const auto& [frame, time] : by_frame) {
    if (time >= nearly_all * seconds[0]) spanning_.insert(frame);
  }
}

void StackTraits::extend() {
  while (frames_.size() < tree_.frames.size())
    frames_.push_back(traits_of(tree_.frames[static_cast<sampler::FrameId>(frames_.size())]));
  for (auto id = static_cast<NodeId>(stacks_.size()); id < tree_.size(); ++id) {
    const sampler::CallTree::Node& node = tree_[id];
    const sampler::Frame& frame = tree_.frames[node.frame];
    const auto [origin, traits] = frames_[node.frame];
    Stack stack = (traits & process_start) != 0 ? Stack{} : stacks_[node.parent];
    const bool is_installed = origin == Origin::package;
    if (is_installed && stack.user == 0 && starts_own_package(tree_.frame_of(node.parent), frame))
      own_packages_.emplace(package_of(frame));
    // "<string>" is the user's for `python -c`, and generated where a library has called it.
    const bool is_generated = frame.file.starts_with('<') &&
                              !frame.file.starts_with("<ipython-input-") && node.parent != 0 &&
                              (stack.user == 0 || tree_.frame_of(stack.user).file != frame.file);
    if (is_installed ? own_packages_.contains(package_of(frame))
                     : origin == Origin::user && !is_generated) {
      const store::SourceLine* source = source_of(id);
      stack.user = id;
      stack.below = traits_of_own(frame, source != nullptr ? source->text : "");
      stack.anywhere |= stack.below;
    } else {
      stack.anywhere |= traits;
      stack.below |= traits;
      if (is_installed) stack.package = id;
    }
    stacks_.push_back(stack);
  }
}

const store::SourceLine* StackTraits::source_of(NodeId node) const {
  if (samples_ == nullptr) return nullptr;
  const sampler::Frame& frame = tree_.frame_of(node);
  const auto found = samples_->lines.find({frame.file, frame.line});
  return found != samples_->lines.end() ? &found->second : nullptr;
}

NodeId StackTraits::place_of(NodeId stack) const {
  const Stack& traits = stacks_[stack];
  if (traits.user != 0) return traits.user;
  return traits.package != 0 ? traits.package : stack;
}

NodeId StackTraits::caller_of(NodeId node) const { return stacks_[tree_[node].parent].user; }

}  // namespace profrun::analysis
