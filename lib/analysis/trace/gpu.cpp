#include "analysis/trace/gpu.hpp"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "analysis/trace/names.hpp"

namespace profrun::analysis {
namespace {

using trace::Kind;
using trace::Span;

constexpr size_t max_gaps = 5;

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

/// Adds up the work by the span of `nesting` that its launch lies in.
std::vector<WorkRow> by_enclosing(const HostTimeline& host, const Work& work,
                                  const Nesting& nesting, const char* unnamed) {
  if (nesting.nodes().empty()) return {};
  WorkByName sums;
  for (const Span* span : work) sums.add(host.name_around_launch(nesting, *span), *span);
  return sums.table(host.trace.names, unnamed);
}

std::vector<WorkRow> kernels_of(const trace::Trace& trace, const Work& work) {
  WorkByName kernels;
  for (const Span* span : work) {
    if (span->kind == Kind::kernel) kernels.add(span->name, *span);
  }
  return kernels.table(trace.names);
}

std::map<int, Work> by_device(const Work& work) {
  std::map<int, Work> devices;
  for (const Span* span : work) devices[span->device].push_back(span);
  return devices;
}

struct IdlePeriod {
  Nanos start;
  const Span* next;  ///< The device work that ended the period.

  [[nodiscard]] Nanos duration() const { return next->start - start; }
};

/// The longest times in which a device had nothing to do, with what the host was doing then.
/// Each device's work is sorted by start; the gaps' starts count from `origin`.
std::vector<Gap> longest_gaps(const HostTimeline& host, const std::map<int, Work>& devices,
                              Nanos origin) {
  std::vector<IdlePeriod> all;
  for (const auto& [device, work] : devices) {
    Nanos busy_until = work.front()->start;
    for (const Span* span : work) {
      if (span->start > busy_until) all.push_back({busy_until, span});
      busy_until = std::max(busy_until, span->end());
    }
  }
  std::ranges::stable_sort(all, std::greater(), &IdlePeriod::duration);
  all.resize(std::min(all.size(), max_gaps));

  std::vector<Gap> gaps;
  for (const IdlePeriod& gap : all) {
    const Span* launch = host.launches.of(*gap.next);
    std::string text = host.text_of(host.during({gap.start, gap.next->start}, launch));
    if (launch != nullptr && launch->end() <= gap.start) {
      if (!text.empty()) text.insert(0, "; ");
      text.insert(0, "had launched the next work already");
    }
    gaps.push_back({gap.next->device, gap.start - origin, gap.duration(), text});
  }
  return gaps;
}

/// The host's steps, in order. Without marks, each ends with the last optimizer of the trace.
std::vector<Interval> steps_of(const HostTimeline& host) {
  std::vector<Interval> steps;
  for (const Nesting::Node& node : host.steps.nodes())
    steps.push_back({node.span->start, node.span->end()});
  if (!steps.empty()) {
    std::ranges::sort(steps, {}, &Interval::end);
    return steps;
  }
  Work updates;
  for (const Nesting::Node& node : host.ranges.nodes()) {
    if (host.trace.names[node.span->name].starts_with("Optimizer.step#"))
      updates.push_back(node.span);
  }
  std::ranges::sort(updates, {}, &Span::end);
  for (const Span* update : updates) {
    if (update->name == updates.back()->name)
      steps.push_back({steps.empty() ? Nanos::min() : steps.back().end, update->end()});
  }
  return steps;
}

Nanos launch_time(const HostTimeline& host, const Span& work) {
  const Span* launch = host.launches.of(work);
  return (launch != nullptr ? *launch : work).start;
}

/// Where the work of the first step ends; none if there is no other step, or no later work.
std::optional<Nanos> end_of_first_step(const HostTimeline& host, const std::vector<Interval>& steps,
                                       const Work& work) {
  if (steps.size() < 2) return std::nullopt;
  Nanos end = work.front()->start;
  for (const Span* span : work) {
    if (launch_time(host, *span) < steps.front().end) end = std::max(end, span->end());
  }
  return end < std::ranges::max(work, {}, &Span::end)->end() ? std::optional(end) : std::nullopt;
}

std::vector<Nanos> step_times(const HostTimeline& host, const std::vector<Interval>& steps,
                              const Work& work, Nanos from) {
  std::vector<Nanos> ends(steps.size(), from);
  for (const Span* span : work) {
    const Nanos launched = launch_time(host, *span);
    const auto step = std::ranges::upper_bound(steps, launched, {}, &Interval::end);
    if (step == steps.end() || launched < step->start) continue;
    Nanos& end = ends[static_cast<size_t>(step - steps.begin())];
    end = std::max(end, span->end());
  }
  std::vector<Nanos> times;
  for (const Nanos end : ends) {
    if (end > from) times.push_back(end - std::exchange(from, end));
  }
  return times;
}

LaunchHabits habits_of(const trace::Trace& trace, const Work& work) {
  LaunchHabits habits;
  for (trace::NameId id = 0; id < trace.names.size(); ++id) {
    const std::string& name = trace.names[id];
    habits.uses_graphs |= name.ends_with("GraphLaunch");
    habits.is_compiled |= has_any(name, {"Torch-Compiled Region", "CompiledFxGraph", "triton_poi_",
                                         "triton_red_", "triton_per_"});
    habits.has_fused_optimizer |=
        has_any(name, {"_fused_adam", "_fused_sgd", "FusedAdam", "FusedSgd", "AdamFunctor"});
    habits.is_jax |= name.starts_with("PjitFunction");
  }
  std::vector<Nanos> durations;
  for (const Span* span : work) {
    if (span->kind == Kind::kernel) durations.push_back(span->duration);
  }
  if (durations.empty()) return habits;
  const auto middle = durations.begin() + std::ssize(durations) / 2;
  std::ranges::nth_element(durations, middle);
  habits.median_kernel = *middle;
  return habits;
}

}  // namespace

std::optional<GpuBreakdown> gpu_breakdown(const trace::Trace& trace, const Launches& launches) {
  Work work;
  WorkByName copies;
  WorkByName overhead;
  for (const Span& span : trace.spans) {
    if (span.kind == Kind::overhead) overhead.add(span.name, span);
    if (trace::on_device(span.kind)) work.push_back(&span);
    if (span.kind == Kind::memcpy || span.kind == Kind::memset) copies.add(span.name, span);
  }
  if (work.empty()) return std::nullopt;
  std::ranges::stable_sort(work, {}, &Span::start);

  const HostTimeline host(trace, launches);
  const std::vector<bool> collective = communicating_names(host, work);
  const Nanos origin = work.front()->start;
  const std::vector<Interval> steps = steps_of(host);
  const std::optional<Nanos> later_start = end_of_first_step(host, steps, work);
  const std::vector<IdleTime> idle = idle_time(host, work, {origin, later_start.value_or(origin)});
  GpuBreakdown gpu{.totals = totals_of(work, collective),
                   .kernels = kernels_of(trace, work),
                   .copies = copies.table(trace.names),
                   .steps = by_enclosing(host, work, host.steps, "(in no step)"),
                   .ranges = by_enclosing(host, work, host.ranges, "(in no range)"),
                   .overhead = overhead.table(trace.names),
                   .idle = idle.front(),
                   .launches = habits_of(trace, work)};
  // Step names share a prefix, so ordering them by length and then by text orders them by number.
  std::ranges::sort(gpu.steps, {}, [](const WorkRow& row) {
    return std::tuple(!row.name.starts_with(trace::step_prefix), row.name.size(), row.name);
  });

  const std::map<int, Work> devices = by_device(work);
  for (const auto& [device, own] : devices)
    gpu.devices.push_back({device, totals_of(own, collective)});
  gpu.gaps = longest_gaps(host, devices, origin);
  if (later_start) {
    const Nanos from = *later_start;
    std::erase_if(work, [&](const Span* span) { return span->end() <= from; });
    gpu.later = {std::ssize(steps) - 1,   totals_of(work, collective, from),  gpu.gaps, idle.back(),
                 kernels_of(trace, work), step_times(host, steps, work, from)};
    std::erase_if(gpu.later.gaps, [&](const Gap& gap) { return origin + gap.start < from; });
    if (gpu.later.gaps.empty()) gpu.later.gaps = longest_gaps(host, by_device(work), origin);
  }
  gpu.collectives = collective_kernels(host, work, collective);
  return gpu;
}

}  // namespace profrun::analysis
