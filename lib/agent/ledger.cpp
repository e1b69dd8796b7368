#include "agent/ledger.hpp"

#include <utility>

namespace profrun::agent {

Ledger::Range* Ledger::range(std::string_view name, protocol::TimerKind kind) {
  if (const auto known = by_name_.find(name); known != by_name_.end()) return known->second;
  if (ranges_.size() == protocol::max_names_per_rank) {
    ++dropped_;
    return nullptr;
  }
  Range& range = ranges_.emplace_back(Range{std::string(name), kind});
  return by_name_[range.name] = &range;
}

Ledger::Range& Ledger::device_range(std::string_view phase) {
  for (Range& range : device_ranges_) {
    if (range.name == phase) return range;
  }
  return device_ranges_.emplace_back(Range{std::string(phase), protocol::TimerKind::device});
}

void Ledger::add(Range& range, std::chrono::nanoseconds time, int64_t calls) {
  if (range.calls == 0) touched_.push_back(&range);
  range.total += time;
  range.calls += calls;
}

void Ledger::log(protocol::Metric metric, bool automatic) {
  if (!automatic && own_names_.size() < protocol::max_names_per_rank)
    own_names_.insert(metric.name);
  (automatic ? automatic_ : own_).push_back(std::move(metric));
}

bool Ledger::is_full() const { return automatic_.size() + own_.size() >= 1024; }

protocol::Part Ledger::take() {
  protocol::Part part{.dropped = std::exchange(dropped_, 0)};
  part.metrics.reserve(automatic_.size() + own_.size());
  for (protocol::Metric& metric : automatic_) {
    if (!is_own(metric.name)) part.metrics.push_back(std::move(metric));
  }
  for (protocol::Metric& metric : own_) part.metrics.push_back(std::move(metric));
  automatic_.clear();
  own_.clear();
  for (Range* range : touched_) {
    part.timers.push_back({range->name, std::exchange(range->total, {}),
                           std::exchange(range->calls, 0), range->kind});
  }
  touched_.clear();
  return part;
}

void Ledger::put_back(protocol::Part part) {
  dropped_ += part.dropped;
  std::vector<protocol::Metric> later = std::exchange(own_, {});
  for (protocol::Metric& metric : part.metrics) {
    (is_own(metric.name) ? own_ : automatic_).push_back(std::move(metric));
  }
  own_.insert(own_.end(), later.begin(), later.end());
  for (const protocol::Timer& timer : part.timers) {
    const bool on_device = timer.kind == protocol::TimerKind::device;
    if (Range* found = on_device ? &device_range(timer.name) : range(timer.name, timer.kind)) {
      add(*found, std::chrono::round<std::chrono::nanoseconds>(timer.total), timer.calls);
    }
  }
}

}  // namespace profrun::agent
