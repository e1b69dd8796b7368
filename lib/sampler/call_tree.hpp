#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

#include "sampler/frames.hpp"

namespace profrun::sampler {

using NodeId = uint32_t;

/// Stores each stack once, as a node with its innermost frame and the node of its callers. A parent
/// has a lower id than its children. Node 0 is the root, and stands for a stack that is not known.
class CallTree {
 public:
  struct Node {
    NodeId parent = 0;
    FrameId frame = 0;
    static constexpr bool is_row = true;
    PROFRUN_FIELDS(parent, frame)
  };

  /// A node, which may stand for a stack that goes deeper.
  struct Position {
    NodeId node = 0;
    bool is_cut = false;
  };
  static constexpr size_t capacity = 200'000;

  /// Once the tree has `room` nodes, a new stack is cut to its nearest known ancestor.
  Position child(Position parent, FrameId frame, size_t room = capacity);

  [[nodiscard]] size_t size() const { return nodes_.size(); }
  [[nodiscard]] const Node& operator[](NodeId id) const { return nodes_[id]; }
  [[nodiscard]] const Frame& frame_of(NodeId id) const { return frames[nodes_[id].frame]; }

  Frames frames;

 private:
  std::vector<Node> nodes_{1};
  std::unordered_map<uint64_t, NodeId> ids_;
};

}  // namespace profrun::sampler
