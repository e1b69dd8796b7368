#include "agent/nvtx_ranges.hpp"

#include <array>

#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

/// Bounds the memory in a program that never ends the ranges that it starts.
constexpr size_t max_started = 100'000;

/// No destructor, so it is safe while a thread exits.
struct Pushed {
  std::array<NvtxRanges::Open, 128> ranges;
  size_t depth;
  size_t too_deep;
};
thread_local Pushed pushed;

}  // namespace

bool is_step_range(std::string_view wanted, std::string_view domain, std::string_view name) {
  if (name == wanted) return true;
  if (const size_t at = wanted.rfind('@'); at != std::string_view::npos) {
    if (wanted.substr(at + 1) != domain) return false;
    wanted = wanted.substr(0, at);
  }
  if (!name.starts_with(wanted)) return false;
  name.remove_prefix(wanted.size());
  const size_t digits = name.find_first_not_of(" _-#:=");
  return name.empty() || (digits != std::string_view::npos &&
                          name.find_first_not_of("0123456789", digits) == std::string_view::npos);
}

const char* NvtxRanges::intern(std::string_view text) {
  const std::lock_guard lock(mutex_);
  return texts_.emplace(text).first->c_str();
}

NvtxRanges::Open NvtxRanges::open(const char* domain, std::string_view name) {
  // Our own marks for Nsight come this way too.
  if (std::string_view(domain) == "profrun") return {domain, nullptr, {}, false};
  if (is_step_range(step_range_, domain, name) && !in_step_.exchange(true)) {
    steps_.begin();
    return {domain, nullptr, {}, true};
  }
  RangeTable::Range* range =
      accumulator_.range(name.empty() ? "(unnamed)" : name, protocol::TimerKind::quiet);
  return {domain, range, sys::monotonic_now(), false};
}

void NvtxRanges::close(const Open& range) {
  if (range.range != nullptr)
    accumulator_.add_range(*range.range, {range.began, sys::monotonic_now()});
  if (!range.is_step) return;
  steps_.end();
  in_step_ = false;
}

int NvtxRanges::push(const char* domain, std::string_view name) {
  if (pushed.depth == pushed.ranges.size())
    return static_cast<int>(pushed.depth + pushed.too_deep++);
  // Opening a window may itself push a range.
  const Open range = open(domain, name);
  if (pushed.depth == pushed.ranges.size())
    return static_cast<int>(pushed.depth + pushed.too_deep++);
  pushed.ranges[pushed.depth] = range;
  return static_cast<int>(pushed.depth++);
}

int NvtxRanges::pop(const char* domain) {
  if (pushed.too_deep > 0) return static_cast<int>(pushed.depth + --pushed.too_deep);
  size_t after = pushed.depth;
  while (after > 0 && std::string_view(pushed.ranges[after - 1].domain) != domain) --after;
  if (after == 0) return -1;
  const Open range = pushed.ranges[after - 1];
  for (; after < pushed.depth; ++after) pushed.ranges[after - 1] = pushed.ranges[after];
  const auto depth = static_cast<int>(--pushed.depth);
  close(range);
  return depth;
}

uint64_t NvtxRanges::start(const char* domain, std::string_view name) {
  const Open range = open(domain, name);
  const std::lock_guard lock(mutex_);
  if (started_.size() < max_started || range.is_step) started_.emplace(last_id_ + 1, range);
  return ++last_id_;
}

void NvtxRanges::end(uint64_t id) {
  std::unique_lock lock(mutex_);
  const auto range = started_.extract(id);
  lock.unlock();
  if (range) close(range.mapped());
}

}  // namespace profrun::agent
