#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace profrun::steps {

/// How much the model was given for each backward pass, so that a step with more to do can be told
/// from one that has become slower. Only the ratio of two sizes means anything.
class InputSize {
 public:
  /// Those of the first tensor in a batch, or in the model's arguments. Zero if unknown.
  void set_elements(int64_t elements) { elements_ = bounded(elements); }

  /// Call it at each backward pass, with the number of nodes that autograd has made so far.
  ///
  /// Without a loader, only the model's first call is seen. A graph whose size keeps changing shows
  /// that the data decide how often it is called, as for episodes of different lengths. The size of
  /// the graph then counts too.
  int64_t take(int64_t nodes, bool has_fetched) {
    const int64_t graph = bounded(nodes - std::exchange(nodes_, nodes));
    changes_ += graph != std::exchange(graph_, graph) ? 1 : 0;
    graph_varies_ |= 2 * changes_ > ++passes_ + settling_passes;
    return graph_varies_ && !has_fetched ? bounded(elements_ * graph) : elements_;
  }

 private:
  /// The first graphs differ in any job, since set-up makes nodes too.
  static constexpr int64_t settling_passes = 4;

  /// A sparse tensor may have any number of elements.
  static int64_t bounded(int64_t count) { return std::clamp<int64_t>(count, 1, INT32_MAX); }

  int64_t elements_ = 1;
  int64_t nodes_ = 0;
  int64_t graph_ = 0;
  int64_t passes_ = 0;
  int64_t changes_ = 0;
  bool graph_varies_ = false;
};

}  // namespace profrun::steps
