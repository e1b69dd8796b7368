#include "analysis/trace/gaps.hpp"

#include <algorithm>

namespace profrun::analysis {
namespace {

using trace::Kind;
using trace::Span;

constexpr size_t max_gaps = 5;

struct IdlePeriod {
  Nanos start;
  const Span* next;  ///< The device work that ended the period.

  [[nodiscard]] Nanos duration() const { return next->start - start; }
  [[nodiscard]] Nanos overlap(const Span& span) const {
    return std::min(span.end(), next->start) - std::max(span.start, start);
  }
};

/// The innermost span that covers at least half of the gap, and so must cover the gap's middle.
/// The thread that launched the next device work is searched first.
const Span* host_span_during(const Nesting& nesting, const IdlePeriod& gap, const Span* launch) {
  std::vector<int64_t> threads = nesting.threads();
  if (launch != nullptr) threads.insert(threads.begin(), launch->track);
  for (const int64_t thread : threads) {
    const auto* node = nesting.at(thread, gap.start + gap.duration() / 2);
    while (node != nullptr && gap.overlap(*node->span) < gap.duration() / 2) node = node->parent;
    if (node != nullptr) return node->span;
  }
  return nullptr;
}

}  // namespace

std::vector<Gap> longest_gaps(const trace::Trace& trace,
                              const std::map<int, std::vector<const Span*>>& by_device,
                              const Launches& launches, Nanos origin) {
  std::vector<IdlePeriod> all;
  for (const auto& [device, work] : by_device) {
    Nanos busy_until = work.front()->start;
    for (const Span* span : work) {
      if (span->start > busy_until) all.push_back({busy_until, span});
      busy_until = std::max(busy_until, span->end());
    }
  }
  std::ranges::stable_sort(all, std::greater(), &IdlePeriod::duration);
  all.resize(std::min(all.size(), max_gaps));

  const Nesting ranges(trace, {Kind::range, Kind::phase, Kind::annotation});
  const Nesting calls(trace, {Kind::op, Kind::runtime_call, Kind::driver_call, Kind::python});
  std::vector<Gap> gaps;
  for (const IdlePeriod& gap : all) {
    const Span* launch = launches.of(*gap.next);
    const Span* range = host_span_during(ranges, gap, launch);
    const Span* call = host_span_during(calls, gap, launch);
    std::string host = call != nullptr ? trace.names[call->name] : "";
    if (range != nullptr) host += (call != nullptr ? " in " : "in ") + trace.names[range->name];
    if (launch != nullptr && launch->end() <= gap.start) {
      if (!host.empty()) host.insert(0, "; ");
      host.insert(0, "had launched the next work already");
    }
    gaps.push_back({gap.next->device, gap.start - origin, gap.duration(), host});
  }
  return gaps;
}

}  // namespace profrun::analysis
