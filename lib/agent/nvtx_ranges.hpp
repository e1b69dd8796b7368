#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "agent/step_accumulator.hpp"

namespace profrun::agent {

/// Whether an NVTX range is a step: its name is `wanted`, alone or before a number, as in "step
/// 12". `wanted` may end in "@domain".
bool is_step_range(std::string_view wanted, std::string_view domain, std::string_view name);

/// Turns a program's NVTX ranges into steps and ranges. Any thread may call it.
class NvtxRanges {
 public:
  struct Steps {
    std::function<void()> begin;
    std::function<void()> end;
  };

  NvtxRanges(std::string step_range, StepAccumulator& accumulator, Steps steps)
      : step_range_(std::move(step_range)), accumulator_(accumulator), steps_(std::move(steps)) {}

  /// The same pointer for the same text, for good.
  const char* intern(std::string_view text);

  /// Each domain nests apart. Both give the depth, as NVTX's functions do.
  int push(const char* domain, std::string_view name);
  int pop(const char* domain);
  uint64_t start(const char* domain, std::string_view name);
  void end(uint64_t id);

  struct Open {
    const char* domain;
    RangeTable::Range* range;  ///< Null for a step, and for a range that is not timed.
    Nanos began;
    bool is_step;
  };

 private:
  Open open(const char* domain, std::string_view name);
  void close(const Open& range);

  std::string step_range_;
  StepAccumulator& accumulator_;
  Steps steps_;
  std::atomic<bool> in_step_ = false;
  std::mutex mutex_;
  std::unordered_set<std::string> texts_;
  std::unordered_map<uint64_t, Open> started_;
  uint64_t last_id_ = 0;
};

}  // namespace profrun::agent
