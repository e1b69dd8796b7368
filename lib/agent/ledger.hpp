#pragma once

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
class Ledger {
 public:
  /// Stays where it is for the life of the ledger.
  struct Range {
    std::string name;
    protocol::TimerKind kind;
    std::chrono::nanoseconds total{};
    int64_t calls = 0;
  };

  /// Null beyond the protocol's limit on names, which counts as a dropped event.
  Range* range(std::string_view name, protocol::TimerKind kind);
  /// A phase on the GPU, which shares its name with no range.
  Range& device_range(std::string_view phase);
  void add(Range& range, std::chrono::nanoseconds time, int64_t calls = 1);

  /// An automatic metric gives way to one of the same name from the program.
  void log(protocol::Metric metric, bool automatic);
  [[nodiscard]] bool is_own(const std::string& name) const { return own_names_.contains(name); }
  /// Whether so many metrics wait that they should go ahead of their step.
  [[nodiscard]] bool is_full() const;

  protocol::Part take();
  /// Undoes take().
  void put_back(protocol::Part part);

 private:
  std::deque<Range> ranges_;
  std::unordered_map<std::string_view, Range*> by_name_;
  std::deque<Range> device_ranges_;
  std::vector<Range*> touched_;
  std::vector<protocol::Metric> automatic_;
  std::vector<protocol::Metric> own_;
  std::set<std::string> own_names_;
  int64_t dropped_ = 0;
};

}  // namespace profrun::agent
