#pragma once

#include <span>

namespace profrun::trace {

/// Some versions of torch.profiler write inf and nan, and Python writes Infinity and NaN, none of
/// which is JSON. This turns them into empty strings, in place, so that offsets stay true.
class BareWords {
 public:
  /// Whether a block that ends so may have cut one in two.
  static bool may_continue_after(char last);
  /// Takes the blocks of a file in order.
  void blank_out(std::span<char> block);

 private:
  bool in_string_ = false;
  bool escaped_ = false;
};

}  // namespace profrun::trace
