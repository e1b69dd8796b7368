#pragma once

#include "agent/step_accumulator.hpp"
#include "sys/ticks.hpp"

namespace profrun::agent {

/// Times the ranges that each thread pushes and pops.
///
/// The `try` methods are the usual case, and take no lock: a range seen before, outside a window.
/// Where they give false they have done nothing, and the method without `try` must follow.
class Ranges {
 public:
  Ranges(StepAccumulator& accumulator, Timeline& timeline)
      : accumulator_(accumulator), timeline_(timeline) {}

  bool try_push(RangeTable::Range& range) noexcept;
  bool try_push(const char* name) noexcept;
  /// Null is a range beyond the limit on names, which is not timed.
  void push(RangeTable::Range* range);
  void push(const char* name);

  /// Ends this thread's innermost range, or its innermost `range` if that is not null.
  bool try_pop(const RangeTable::Range* range) noexcept;
  void pop(const RangeTable::Range* range);

  /// In a forked child, the ranges open in the parent are not its own.
  static void forget();

 private:
  StepAccumulator& accumulator_;
  Timeline& timeline_;
  sys::Ticks ticks_;
};

}  // namespace profrun::agent
