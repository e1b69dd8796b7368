#include "analysis/trace/gpu.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/trace/gaps.hpp"

namespace profrun::analysis {
namespace {

using trace::Kind;
using trace::Span;
/// Kernels, copies and memsets, sorted by start.
using Work = std::vector<const Span*>;

/// The time after `from` in which at least one span that `counts` was running.
template <typename Predicate>
Nanos covered(const Work& work, Nanos from, const Predicate& counts) {
  Nanos total{};
  Nanos covered_until = from;
  for (const Span* span : work) {
    if (span->end() <= covered_until || !counts(*span)) continue;
    total += span->end() - std::max(span->start, covered_until);
    covered_until = span->end();
  }
  return total;
}

/// The totals from `start` on, by default from the first span. `collective` is indexed by name id.
GpuTotals totals_of(const Work& work, const std::vector<bool>& collective,
                    std::optional<Nanos> start = std::nullopt) {
  const Nanos from = start.value_or(work.front()->start);
  const auto is_kernel = [](const Span& span) { return span.kind == Kind::kernel; };
  const auto computes = [&](const Span& span) { return is_kernel(span) && !collective[span.name]; };
  const auto communicates = [&](const Span& span) {
    return is_kernel(span) && collective[span.name];
  };
  GpuTotals totals{.events = static_cast<int64_t>(work.size()),
                   .span = std::ranges::max(work, {}, &Span::end)->end() - from,
                   .busy = covered(work, from, [](const Span&) { return true; }),
                   .compute = covered(work, from, computes),
                   .communication = covered(work, from, communicates)};
  totals.exposed_communication = covered(work, from, is_kernel) - totals.compute;
  return totals;
}

/// Adds up spans by name.
class WorkByName {
 public:
  void add(trace::NameId name, const Span& span) {
    WorkRow& row = rows_[name];
    const bool sized = span.bytes >= 0 && (row.calls == 0 || row.bytes >= 0);
    row.bytes = sized ? std::max<int64_t>(row.bytes, 0) + span.bytes : -1;
    ++row.calls;
    row.total += span.duration;
  }

  /// The longest total first. Spans without a name are listed as `unnamed`.
  std::vector<WorkRow> table(const trace::Names& names, const char* unnamed = "") {
    std::vector<WorkRow> table;
    for (auto& [name, row] : rows_) {
      row.name = name != 0 ? names[name] : unnamed;
      table.push_back(std::move(row));
    }
    std::ranges::sort(table, [](const WorkRow& a, const WorkRow& b) {
      return std::tie(b.total, a.name) < std::tie(a.total, b.name);
    });
    return table;
  }

 private:
  std::map<trace::NameId, WorkRow> rows_;
};

/// WorkByName the work by the span of `nesting` that its launch lies in.
std::vector<WorkRow> by_enclosing(const trace::Trace& trace, const Work& work,
                                  const Launches& launches, const Nesting& nesting,
                                  const char* unnamed) {
  if (nesting.nodes().empty()) return {};
  WorkByName sums;
  for (const Span* span : work) {
    const Span* launch = launches.of(*span);
    const auto* node =
        launch != nullptr ? nesting.at_any_thread(launch->track, launch->start) : nullptr;
    sums.add(node != nullptr ? node->span->name : 0, *span);
  }
  return sums.table(trace.names, unnamed);
}

std::map<int, Work> by_device(const Work& work) {
  std::map<int, Work> devices;
  for (const Span* span : work) devices[span->device].push_back(span);
  return devices;
}

LaterSteps later_steps(const trace::Trace& trace, const Work& work, const Launches& launches,
                       const std::vector<bool>& collective, const std::vector<Gap>& all_gaps) {
  int64_t steps = 0;
  Nanos first_step_end = Nanos::max();
  for (const Span& span : trace.spans) {
    if (span.kind != Kind::step) continue;
    ++steps;
    first_step_end = std::min(first_step_end, span.end());
  }
  if (steps < 2) return {};

  const Nanos origin = work.front()->start;
  Nanos from = origin;
  for (const Span* span : work) {
    const Span* launch = launches.of(*span);
    if ((launch != nullptr ? launch : span)->start < first_step_end) {
      from = std::max(from, span->end());
    }
  }
  Work rest;
  std::ranges::copy_if(work, std::back_inserter(rest),
                       [&](const Span* span) { return span->end() > from; });
  if (rest.empty()) return {};

  LaterSteps later{steps - 1, totals_of(rest, collective, from), all_gaps};
  std::erase_if(later.gaps, [&](const Gap& gap) { return origin + gap.start < from; });
  if (later.gaps.empty() && !all_gaps.empty()) {
    later.gaps = longest_gaps(trace, by_device(rest), launches, origin);
  }
  return later;
}

}  // namespace

bool is_collective(std::string_view kernel) {
  if (kernel.starts_with("void ")) kernel.remove_prefix(5);
  for (const std::string_view library : {"nccl", "rccl"}) {
    for (size_t at = kernel.find(library); at != std::string_view::npos;
         at = kernel.find(library, at + 1)) {
      const std::string_view rest = kernel.substr(at + library.size());
      if (at == 0 || rest.starts_with("Kernel") || rest.starts_with("DevKernel")) return true;
    }
  }
  return false;
}

std::optional<GpuBreakdown> gpu_breakdown(const trace::Trace& trace, const Launches& launches) {
  Work work;
  WorkByName kernels;
  WorkByName copies;
  WorkByName overhead;
  for (const Span& span : trace.spans) {
    if (span.kind == Kind::overhead) overhead.add(span.name, span);
    if (!trace::on_device(span.kind)) continue;
    work.push_back(&span);
    (span.kind == Kind::kernel ? kernels : copies).add(span.name, span);
  }
  if (work.empty()) return std::nullopt;
  std::ranges::stable_sort(work, {}, &Span::start);

  std::vector<bool> collective(trace.names.size());
  for (trace::NameId id = 0; id < collective.size(); ++id) {
    collective[id] = is_collective(trace.names[id]);
  }
  GpuBreakdown gpu{
      .totals = totals_of(work, collective),
      .kernels = kernels.table(trace.names),
      .copies = copies.table(trace.names),
      .steps = by_enclosing(trace, work, launches, Nesting(trace, {Kind::step}), "(in no step)"),
      .ranges = by_enclosing(trace, work, launches,
                             Nesting(trace, {Kind::range, Kind::phase, Kind::annotation}),
                             "(in no range)"),
      .overhead = overhead.table(trace.names)};
  // Step names share a prefix, so ordering them by length and then by text orders them by number.
  std::ranges::sort(gpu.steps, {}, [](const WorkRow& row) {
    return std::tuple(!row.name.starts_with(trace::step_prefix), row.name.size(), row.name);
  });

  const std::map<int, Work> devices = by_device(work);
  for (const auto& [device, own] : devices)
    gpu.devices.push_back({device, totals_of(own, collective)});
  gpu.gaps = longest_gaps(trace, devices, launches, work.front()->start);
  gpu.later = later_steps(trace, work, launches, collective, gpu.gaps);
  return gpu;
}

}  // namespace profrun::analysis
