#include <algorithm>

#include "report/numbers.hpp"
#include "report/outlines/sections.hpp"

namespace profrun::report {
namespace {

using sampler::NodeId;
using stats::Role;

constexpr size_t max_hot_spots = 10;
/// These bound a flame graph's size.
constexpr double min_box_share = 0.003;
constexpr size_t max_depth = 40;
/// A library's frame that passes this share of its time on to one callee says nothing.
constexpr double pass_through_share = 0.95;

/// The outermost first, without profrun's own and those of a process that forked.
std::vector<NodeId> shown_frames(const analysis::StackTraits& stacks, NodeId stack) {
  std::vector<NodeId> shown;
  for (NodeId node = stack;
       node != 0 && (stacks.innermost(node).traits & analysis::process_start) == 0;
       node = stacks.tree()[node].parent) {
    if (stacks.innermost(node).origin != analysis::Origin::profrun) shown.push_back(node);
  }
  std::ranges::reverse(shown);
  return shown;
}

class FlameBuilder {
 public:
  explicit FlameBuilder(std::string title) : nodes_{{{std::move(title)}}} {}

  /// `path` leads from below the root to the box that took `seconds`.
  void add(const std::vector<FlameGraph::Box>& path, double seconds) {
    size_t at = 0;
    nodes_[at].box.seconds += seconds;
    for (const FlameGraph::Box& box : path) {
      at = nodes_[at].callees.try_emplace(box.label, nodes_.size()).first->second;
      if (at == nodes_.size()) nodes_.push_back({{box.label, box.kind}});
      nodes_[at].box.seconds += seconds;
    }
  }

  /// Each box's callees come widest first. Empty without any time.
  [[nodiscard]] std::vector<FlameGraph::Box> boxes() const {
    struct Pending {
      const Node* node;
      size_t depth;
      bool is_called_by_library;
    };
    std::vector<FlameGraph::Box> boxes;
    for (std::vector<Pending> pending = {{nodes_.data(), 0, false}}; !pending.empty();) {
      const auto [node, depth, is_called_by_library] = pending.back();
      pending.pop_back();
      if (node->box.seconds <= min_box_share * nodes_[0].box.seconds || depth > max_depth) continue;
      std::vector<const Node*> callees;
      callees.reserve(node->callees.size());
      for (const auto& [label, callee] : node->callees) callees.push_back(&nodes_[callee]);
      std::ranges::stable_sort(callees, {}, [](const Node* each) { return each->box.seconds; });
      const bool is_library = node->box.kind == FlameGraph::Kind::library;
      const bool is_skipped = is_library && is_called_by_library && !callees.empty() &&
                              callees.back()->box.seconds >= pass_through_share * node->box.seconds;
      if (!is_skipped) boxes.emplace_back(node->box).depth = depth;
      for (const Node* callee : callees)
        pending.push_back({callee, is_skipped ? depth : depth + 1, is_library});
    }
    return boxes;
  }

 private:
  struct Node {
    FlameGraph::Box box;
    std::map<std::string, size_t> callees;
  };
  std::vector<Node> nodes_;
};

FlameGraph flame_graph(const Assessment& assessment, Role role, const char* title) {
  std::map<std::pair<stats::RunPart, NodeId>, double> seconds;
  for (const auto& [rank, table] : assessment.run.samples.ranks) {
    for (const auto& [key, weight] : table) {
      if (key.role == role) seconds[{key.part, key.stack}] += weight.seconds;
    }
  }
  constexpr std::array part_names = {"start-up", "steps",    "evaluation",
                                     "capture",  "shutdown", "run"};
  const analysis::StackTraits& stacks = assessment.stacks;
  FlameBuilder builder(title);
  for (const auto& [key, time] : seconds) {
    std::vector<FlameGraph::Box> path = {{part_names.at(static_cast<size_t>(key.first))}};
    for (const NodeId node : shown_frames(stacks, key.second)) {
      path.push_back(
          {analysis::place_text(stacks.tree().frame_of(node)),
           stacks[node].user == node ? FlameGraph::Kind::user : FlameGraph::Kind::library});
    }
    builder.add(path, time);
  }
  return {builder.boxes(),
          "Click a box to zoom in, and the top one to zoom out. A library's frames that only pass "
          "a call on are left "
          "out; samples.speedscope.json has them."};
}

}  // namespace

void add_hot_spots(Sections& sections, const analysis::Places& places, bool is_on_gpu) {
  Table table{{"Place", "Share"}};
  for (const analysis::Place& place : places) {
    if (table.rows.size() == max_hot_spots || place.share < 0.005) break;
    table.rows.push_back(
        {analysis::place_text(place), share_text(Seconds(place.share), Seconds(1))});
  }
  table.note =
      "Shares of the main thread's samples over the whole run. A line includes the libraries that "
      "it calls.";
  if (is_on_gpu) table.note += " A line that waits for the GPU is here too, at no cost to the job.";
  if (!table.rows.empty()) sections.push_back({"hot spots", {std::move(table)}});
}

void add_flame_graphs(Sections& sections, const Assessment& assessment) {
  for (const auto& [role, title] : {std::pair{Role::main, "main threads"},
                                    {Role::worker, "workers"},
                                    {Role::thread, "other threads"}}) {
    FlameGraph graph = flame_graph(assessment, role, title);
    if (graph.boxes.empty()) continue;
    sections.push_back({.title = std::string("flame graph of the ") + title,
                        .blocks = {std::move(graph)},
                        .is_folded = role == Role::thread});
  }
}

}  // namespace profrun::report
