#include "agent/ranges.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace profrun::agent {
namespace {

/// The open ranges of one thread. It has no destructor, so it is safe while a thread exits.
struct OpenRanges {
  struct Frame {
    RangeTable::Range* range;
    int64_t start;
    bool in_nvtx;
  };
  /// Each coroutine of a thread may have one open.
  static constexpr size_t max_frames = size_t{1} << 16U;

  std::array<Frame, 128> first_frames;
  Frame* frames;  ///< `first_frames`, or a block on the heap while more ranges are open.
  size_t capacity;
  size_t depth;
  size_t too_deep;  ///< Pushes beyond the last frame, which are not timed.
  /// By the address of the name, which is usually a literal.
  std::array<RangeTable::Range*, 61> recent;

  /// Makes room for more frames. Gives false at the limit.
  bool grow() {
    if (capacity == max_frames) return false;
    const bool is_first = capacity == 0;
    Frame* more = is_first ? first_frames.data() : new Frame[max_frames];
    std::copy_n(frames, depth, more);
    frames = more;
    capacity = is_first ? first_frames.size() : max_frames;
    return true;
  }

  void remove_last() {
    if (--depth > 0 || capacity != max_frames) return;
    delete[] frames;
    frames = nullptr;
    capacity = 0;
  }

  RangeTable::Range*& recent_for(const char* name) {
    return recent[reinterpret_cast<uintptr_t>(name) % recent.size()];
  }
};
thread_local OpenRanges open_ranges;

/// In a shared library each use of a thread's variable is a call, which compilers like to repeat.
[[gnu::noinline]] OpenRanges& this_threads() { return open_ranges; }

bool try_open(OpenRanges& open, RangeTable::Range& range, const sys::Ticks& ticks) {
  if (open.depth == open.capacity) return false;
  open.frames[open.depth++] = {&range, ticks.now(), false};
  return true;
}

}  // namespace

bool Ranges::try_push(RangeTable::Range& range) noexcept {
  return !timeline_.is_open() && try_open(this_threads(), range, ticks_);
}

bool Ranges::try_push(const char* name) noexcept {
  OpenRanges& open = this_threads();
  RangeTable::Range* range = open.recent_for(name);
  return range != nullptr && std::strcmp(name, range->name.c_str()) == 0 && !timeline_.is_open() &&
         try_open(open, *range, ticks_);
}

void Ranges::push(const char* name) {
  push(this_threads().recent_for(name) = accumulator_.range(name, protocol::TimerKind::own));
}

void Ranges::push(RangeTable::Range* range) {
  OpenRanges& open = this_threads();
  if (open.depth == open.capacity && !open.grow()) {
    ++open.too_deep;
    return accumulator_.count_dropped();
  }
  const bool in_nvtx =
      range != nullptr && timeline_.is_open() && timeline_.begin_range(range->name);
  open.frames[open.depth++] = {range, ticks_.now(), in_nvtx};
}

bool Ranges::try_pop(const RangeTable::Range* range) noexcept {
  OpenRanges& open = this_threads();
  if (open.depth == 0 || open.too_deep > 0 || timeline_.is_open()) return false;
  const OpenRanges::Frame& frame = open.frames[open.depth - 1];
  if (frame.range == nullptr || frame.in_nvtx || (range != nullptr && frame.range != range) ||
      !frame.range->try_add(ticks_.since(frame.start))) {
    return false;
  }
  open.remove_last();
  return true;
}

void Ranges::pop(const RangeTable::Range* range) {
  OpenRanges& open = this_threads();
  if (open.too_deep > 0) {
    --open.too_deep;
    return;
  }
  size_t after = open.depth;
  while (after > 0 && range != nullptr && open.frames[after - 1].range != range) --after;
  if (after == 0) return;
  const OpenRanges::Frame frame = open.frames[after - 1];
  const Nanos time = ticks_.since(frame.start);
  const Nanos now = sys::monotonic_now();
  for (; after < open.depth; ++after) open.frames[after - 1] = open.frames[after];
  open.remove_last();

  if (frame.range == nullptr) return;
  if (frame.in_nvtx) Timeline::end_range();
  accumulator_.add_range(*frame.range, {now - time, now});
}

void Ranges::forget() { this_threads() = {}; }

}  // namespace profrun::agent
