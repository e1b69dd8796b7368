#include "agent/range_table.hpp"

#include <utility>

namespace profrun::agent {
namespace {

constexpr size_t max_listed = 256;

}  // namespace

RangeTable::Range* RangeTable::known(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found != by_name_.end() ? found->second : nullptr;
}

RangeTable::Range* RangeTable::range(std::string_view name, protocol::TimerKind kind) {
  if (Range* found = known(name)) return found;
  if (ranges_.size() == protocol::max_names_per_rank) {
    ++dropped_;
    return nullptr;
  }
  Range& range = ranges_.emplace_back(name, kind);
  return by_name_[range.name] = &range;
}

void RangeTable::add(Range& range, std::chrono::nanoseconds time, int64_t calls) {
  if (!range.is_listed) {
    // A program with very many names would make every step look at them all.
    range.is_listed = listed_.size() < max_listed;
    if (range.is_listed || range.calls == 0)
      (range.is_listed ? listed_ : touched_).push_back(&range);
  }
  range.nanoseconds += time.count();
  range.calls += calls;
}

void RangeTable::add_own_name(const std::string& name) {
  if (own_names_.size() < protocol::max_names_per_rank) own_names_.insert(name);
}

void RangeTable::log(protocol::Metric metric, bool automatic) {
  if (!automatic) add_own_name(metric.name);
  (automatic ? automatic_ : own_).push_back(std::move(metric));
}

bool RangeTable::is_full() const { return automatic_.size() + own_.size() >= 1024; }

protocol::Part RangeTable::take() {
  protocol::Part part{.dropped = std::exchange(dropped_, 0)};
  part.metrics.reserve(automatic_.size() + own_.size());
  for (protocol::Metric& metric : automatic_) {
    if (!is_own(metric.name)) part.metrics.push_back(std::move(metric));
  }
  for (protocol::Metric& metric : own_) part.metrics.push_back(std::move(metric));
  automatic_.clear();
  own_.clear();
  for (const std::vector<Range*>* ranges : {&listed_, &touched_}) {
    for (Range* range : *ranges) {
      if (range->calls.load(std::memory_order_relaxed) == 0) continue;
      const int64_t calls = range->calls.exchange(0);
      part.timers.push_back({range->name, std::chrono::nanoseconds(range->nanoseconds.exchange(0)),
                             calls, range->kind});
    }
  }
  touched_.clear();
  return part;
}

void RangeTable::put_back(protocol::Part part) {
  dropped_ += part.dropped;
  std::vector<protocol::Metric> later = std::exchange(own_, {});
  for (protocol::Metric& metric : part.metrics) {
    (is_own(metric.name) ? own_ : automatic_).push_back(std::move(metric));
  }
  own_.insert(own_.end(), later.begin(), later.end());
  for (const protocol::Timer& timer : part.timers) {
    if (Range* found = range(timer.name, timer.kind)) {
      add(*found, std::chrono::round<std::chrono::nanoseconds>(timer.total), timer.calls);
    }
  }
}

}  // namespace profrun::agent
