#include "sampler/call_tree.hpp"

namespace profrun::sampler {

CallTree::Position CallTree::child(Position parent, FrameId frame, size_t room) {
  if (parent.is_cut) return parent;
  const uint64_t key = uint64_t{parent.node} << 32U | frame;
  if (const auto known = ids_.find(key); known != ids_.end()) return {known->second};
  if (nodes_.size() >= room) return {parent.node, true};
  nodes_.push_back({parent.node, frame});
  return {ids_[key] = static_cast<NodeId>(nodes_.size() - 1)};
}

}  // namespace profrun::sampler
