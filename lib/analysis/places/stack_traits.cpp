#include "analysis/places/stack_traits.hpp"

namespace profrun::analysis {

void StackTraits::extend() {
  while (frames_.size() < tree_.frames.size())
    frames_.push_back(traits_of(tree_.frames[static_cast<sampler::FrameId>(frames_.size())]));
  for (auto id = static_cast<NodeId>(stacks_.size()); id < tree_.size(); ++id) {
    const sampler::CallTree::Node& node = tree_[id];
    const auto [origin, traits] = frames_[node.frame];
    Stack stack = (traits & process_start) != 0 ? Stack{} : stacks_[node.parent];
    stack.anywhere |= traits;
    stack.below |= traits;
    // "<string>" is the user's for `python -c`, and generated where a library has called it.
    const std::string& file = tree_.frames[node.frame].file;
    const bool is_generated = file.starts_with('<') && node.parent != 0 &&
                              (stack.user == 0 || tree_.frame_of(stack.user).file != file);
    if (origin == Origin::user && !is_generated) {
      stack.user = id;
      stack.below = 0;
    }
    if (origin == Origin::package) stack.package = id;
    stacks_.push_back(stack);
  }
}

NodeId StackTraits::place_of(NodeId stack) const {
  const Stack& traits = stacks_[stack];
  if (traits.user != 0) return traits.user;
  return traits.package != 0 ? traits.package : stack;
}

NodeId StackTraits::caller_of(NodeId node) const { return stacks_[tree_[node].parent].user; }

}  // namespace profrun::analysis
