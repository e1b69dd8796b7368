#include "sampler/call_tree.hpp"

namespace profrun::sampler {

NodeId CallTree::child(NodeId parent, FrameId frame) {
  constexpr size_t max_nodes = 200'000;
  const uint64_t key = uint64_t{parent} << 32U | frame;
  if (const auto known = ids_.find(key); known != ids_.end()) return known->second;
  if (nodes_.size() == max_nodes) return 0;
  nodes_.push_back({parent, frame});
  return ids_[key] = static_cast<NodeId>(nodes_.size() - 1);
}

}  // namespace profrun::sampler
