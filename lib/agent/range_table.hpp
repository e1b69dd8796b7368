#pragma once

#include <atomic>
#include <chrono>
#include <deque>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "protocol/event.hpp"

namespace profrun::agent {

/// The ranges and metrics of the step under way, in bounded memory.
class RangeTable {
 public:
  /// A Range keeps its address for the life of the table.
  struct Range {
    Range(std::string_view called, protocol::TimerKind of_kind) : name(called), kind(of_kind) {}

    std::string name;
    protocol::TimerKind kind;
    std::atomic<int64_t> nanoseconds = 0;
    std::atomic<int64_t> calls = 0;
    std::atomic<bool> is_listed = false;  ///< Whether every take() looks at it.

    /// Needs no lock, and so does nothing for a range that is not listed.
    bool try_add(std::chrono::nanoseconds time) {
      if (!is_listed.load(std::memory_order_relaxed)) return false;
      nanoseconds.fetch_add(time.count(), std::memory_order_relaxed);
      calls.fetch_add(1, std::memory_order_release);
      return true;
    }
  };

  /// Null beyond the protocol's limit on names, which counts as a dropped event.
  Range* range(std::string_view name, protocol::TimerKind kind);
  [[nodiscard]] Range* known(std::string_view name) const;
  void add(Range& range, std::chrono::nanoseconds time, int64_t calls = 1);

  /// An automatic metric gives way to one of the same name from the program.
  void log(protocol::Metric metric, bool automatic);
  void add_own_name(const std::string& name);
  [[nodiscard]] bool is_own(const std::string& name) const { return own_names_.contains(name); }
  /// Whether so many metrics wait that they should go ahead of their step.
  [[nodiscard]] bool is_full() const;

  void count_dropped() { ++dropped_; }

  protocol::Part take();
  /// Undoes take().
  void put_back(protocol::Part part);

 private:
  std::deque<Range> ranges_;
  std::unordered_map<std::string_view, Range*> by_name_;
  std::vector<Range*> listed_;
  std::vector<Range*> touched_;  ///< The ranges that are not listed, and have calls in this step.
  std::vector<protocol::Metric> automatic_;
  std::vector<protocol::Metric> own_;
  std::set<std::string> own_names_;
  int64_t dropped_ = 0;
};

}  // namespace profrun::agent
