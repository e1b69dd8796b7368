#include "analysis/trace/gaps.hpp"

#include <algorithm>

namespace profrun::analysis {
namespace {

using trace::Kind;
using trace::Span;

constexpr size_t gaps_listed = 5;

struct Candidate {
  Nanos start;
  const Span* next;  ///< The work that ended it.

  [[nodiscard]] Nanos duration() const { return next->start - start; }
  [[nodiscard]] Nanos overlap(const Span& span) const {
    return std::min(span.end(), next->start) - std::max(span.start, start);
  }
};

/// The innermost of those spans that fill at least half of the gap. Being that long, they all hold
/// its middle. The thread that ended the gap is asked first.
const Span* filler(const Nesting& nesting, const Candidate& gap, const Span* launch) {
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
  std::vector<Candidate> all;
  for (const auto& [device, work] : by_device) {
    Nanos reached = work.front()->start;
    for (const Span* span : work) {
      if (span->start > reached) all.push_back({reached, span});
      reached = std::max(reached, span->end());
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Candidate::duration);
  all.resize(std::min(all.size(), gaps_listed));

  const Nesting ranges(trace, {Kind::range, Kind::phase, Kind::annotation});
  const Nesting calls(trace, {Kind::op, Kind::runtime_call, Kind::driver_call, Kind::python});
  std::vector<Gap> gaps;
  for (const Candidate& gap : all) {
    const Span* launch = launches.of(*gap.next);
    const Span* range = filler(ranges, gap, launch);
    const Span* call = filler(calls, gap, launch);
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
