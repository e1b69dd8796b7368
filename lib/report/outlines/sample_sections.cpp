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
constexpr size_t max_depth = 24;

/// The user's frames, the library functions that they call, and the innermost frame; outermost
/// first.
std::vector<NodeId> shown_frames(const analysis::StackTraits& stacks, NodeId stack) {
  std::vector<NodeId> all;
  for (NodeId node = stack;
       node != 0 && (stacks.innermost(node).traits & analysis::process_start) == 0;
       node = stacks.tree()[node].parent) {
    if (stacks.innermost(node).origin != analysis::Origin::profrun) all.push_back(node);
  }
  const auto is_users = [&](size_t index) { return stacks[all[index]].user == all[index]; };
  std::vector<NodeId> shown;
  for (size_t i = all.size(); i-- > 0;) {
    if (i == 0 || i + 1 == all.size() || is_users(i) || is_users(i + 1)) shown.push_back(all[i]);
  }
  return shown;
}

class FlameBuilder {
 public:
  explicit FlameBuilder(std::string title) : nodes_{{{std::move(title)}}} {}

  /// `path` leads from below the root to the box that took `seconds`.
  void add(const std::vector<FlameGraph::Box>& path, double seconds) {
    size_t at = 0;
    nodes_[at].box.seconds += seconds;
    for (size_t depth = 0; depth < std::min(path.size(), max_depth); ++depth) {
      at = nodes_[at].callees.try_emplace(path[depth].label, nodes_.size()).first->second;
      if (at == nodes_.size())
        nodes_.push_back({{path[depth].label, path[depth].kind, 0, depth + 1}});
      nodes_[at].box.seconds += seconds;
    }
  }

  /// Each box's callees come widest first. Empty without any time.
  [[nodiscard]] std::vector<FlameGraph::Box> boxes() const {
    std::vector<FlameGraph::Box> boxes;
    for (std::vector<size_t> pending = {0}; !pending.empty();) {
      const Node& node = nodes_[pending.back()];
      pending.pop_back();
      if (node.box.seconds <= min_box_share * nodes_[0].box.seconds) continue;
      boxes.push_back(node.box);
      const auto known = std::ssize(pending);
      for (const auto& [label, callee] : node.callees) pending.push_back(callee);
      std::ranges::stable_sort(pending.begin() + known, pending.end(), {},
                               [&](size_t each) { return nodes_[each].box.seconds; });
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
          "Click a box to zoom in, and the top one to zoom out. Calls within libraries are left "
          "out; samples.speedscope.json has them."};
}

}  // namespace

void add_hot_spots(Sections& sections, const analysis::Places& places, bool is_on_gpu) {
  Table table{{"Place", "Share"}};
  for (const analysis::Place& place : places) {
    if (table.rows.size() == max_hot_spots || place.share < 0.005) break;
    table.rows.push_back(
        {analysis::place_text(place.frame), share_text(Seconds(place.share), Seconds(1))});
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
