#include "agent/ranges.hpp"

#include <algorithm>
#include <array>
#include <cstring>

namespace profrun::agent {
namespace {

/// The open ranges of one thread. It has no destructor, so it is safe while a thread exits.
struct OpenRanges {
  struct Entry {
    RangeTable::Range* range;
    int64_t start;
    bool in_nvtx;
  };
  /// Each coroutine of a thread may have one open.
  static constexpr size_t max_open = size_t{1} << 16U;

  std::array<Entry, 128> first_entries;
  Entry* entries;  ///< `first_entries`, or a block on the heap while more ranges are open.
  size_t capacity;
  size_t depth;
  size_t too_deep;  ///< Pushes beyond the last entry, which are not timed.
  /// By the address of the name, which is usually a literal.
  std::array<RangeTable::Range*, 61> recent;

  /// Makes room for more ranges. Gives false at the limit.
  bool grow() {
    if (capacity == max_open) return false;
    const bool is_first = capacity == 0;
    Entry* more = is_first ? first_entries.data() : new Entry[max_open];
    std::copy_n(entries, depth, more);
    entries = more;
    capacity = is_first ? first_entries.size() : max_open;
    return true;
  }

  void remove_last() {
    if (--depth > 0 || capacity != max_open) return;
    delete[] entries;
    entries = nullptr;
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
  open.entries[open.depth++] = {&range, ticks.now(), false};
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
  open.entries[open.depth++] = {range, ticks_.now(), in_nvtx};
}

bool Ranges::try_pop(const RangeTable::Range* range) noexcept {
  OpenRanges& open = this_threads();
  if (open.depth == 0 || open.too_deep > 0 || timeline_.is_open()) return false;
  const OpenRanges::Entry& entry = open.entries[open.depth - 1];
  if (entry.range == nullptr || entry.in_nvtx || (range != nullptr && entry.range != range) ||
      !entry.range->try_add(ticks_.since(entry.start))) {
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
  while (after > 0 && range != nullptr && open.entries[after - 1].range != range) --after;
  if (after == 0) return;
  const OpenRanges::Entry entry = open.entries[after - 1];
  const Nanos time = ticks_.since(entry.start);
  const Nanos now = sys::monotonic_now();
  for (; after < open.depth; ++after) open.entries[after - 1] = open.entries[after];
  open.remove_last();

  if (entry.range == nullptr) return;
  if (entry.in_nvtx) Timeline::end_range();
  accumulator_.add_range(*entry.range, {now - time, now});
}

void Ranges::forget() { this_threads() = {}; }

}  // namespace profrun::agent
