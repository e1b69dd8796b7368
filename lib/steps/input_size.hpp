#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

namespace profrun::steps {

/// Keeps sums and products of sizes from overflowing. A sparse tensor may have any number of
/// elements.
inline int64_t bounded_size(int64_t size) { return std::clamp<int64_t>(size, 0, INT32_MAX); }

/// How much the model was given for each backward pass, in a loop without a loader. It tells a step
/// with more to do from one that has become slower. Only the ratio of two sizes means anything.
class InputSize {
 public:
  /// The elements of the model's first argument.
  void set_elements(int64_t elements) { elements_ = bounded_size(elements); }

  /// Call it at each backward pass, with the number of nodes that autograd has made so far. Gives
  /// zero if the size is unknown.
  ///
  /// Only the model's first call is seen. A graph whose size keeps changing shows that the data
  /// decide how often it is called, as for episodes of different lengths. The size of the graph
  /// then counts too.
  int64_t take(int64_t nodes) {
    const int64_t graph = bounded_size(nodes - std::exchange(nodes_, nodes));
    changes_ += graph != std::exchange(graph_, graph) ? 1 : 0;
    graph_varies_ |= 2 * changes_ > ++passes_ + settling_passes;
    return graph_varies_ ? bounded_size(std::max<int64_t>(elements_, 1) * graph) : elements_;
  }

 private:
  /// The first graphs differ in any job, since set-up makes nodes too.
  static constexpr int64_t settling_passes = 4;

  int64_t elements_ = 0;
  int64_t nodes_ = 0;
  int64_t graph_ = 0;
  int64_t passes_ = 0;
  int64_t changes_ = 0;
  bool graph_varies_ = false;
};

}  // namespace profrun::steps
