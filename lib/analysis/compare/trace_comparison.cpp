#include "analysis/compare/trace_comparison.hpp"

#include <fmt/format.h>

#include "analysis/compare/judgement.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis {
namespace {

/// Traces without steps hold about the same work if their counts of events differ by less.
constexpr double max_event_difference = 0.1;

constexpr std::string_view how_to_mark =
    "mark them with the profiler's step(), or with NVTX ranges such as \"step 12\"";

/// Seconds a step, by name.
using Times = std::map<std::string, double>;

double seconds(Nanos time) { return Seconds(time).count(); }

struct TraceDigest {
  TraceDigest(const TraceSide& side, const char* name) {
    uses_gpu = std::ranges::any_of(
        side, [](const TraceAnalysis* trace) { return trace->gpu.has_value(); });
    for (const TraceAnalysis* trace : side) {
      if (trace->gpu) add_gpu(*trace->gpu, trace->host_steps);
      if (!uses_gpu && !trace->host_steps.empty()) add_host(*trace);
    }
    if (steps.empty() || median(steps) <= 0)
      throw std::runtime_error(std::string(name) +
                               " has neither GPU work nor steps, so there is nothing to compare");
    for (Times* times : {&kernels, &idle, &communication, &operators}) {
      for (auto& [key, time] : *times) time /= static_cast<double>(steps.size());
    }
  }

  void add_gpu(const GpuBreakdown& gpu, const std::vector<Nanos>& host_steps) {
    const bool has_later = !gpu.later.step_times.empty();
    const GpuTotals& totals = has_later ? gpu.later.totals : gpu.totals;
    // The span of a lone step lacks what the host did before its first launch.
    const Nanos whole =
        host_steps.size() == 1 ? std::max(totals.span, host_steps.front()) : totals.span;
    add_steps(has_later ? gpu.later.step_times : std::vector{whole});
    has_steps = has_steps && (has_later || host_steps.size() == 1);
    events += static_cast<double>(totals.events);
    for (const WorkRow& row : has_later ? gpu.later.kernels : gpu.kernels)
      kernels[row.name] += seconds(row.total);
    for (const IdleCause cause : idle_causes)
      idle[std::string(name_of(cause))] +=
          seconds((has_later ? gpu.later.idle : gpu.idle).by_cause[cause]);
    communication["all communication"] += seconds(totals.communication);
    communication["exposed communication"] += seconds(totals.exposed_communication);
    for (const CollectiveKernel& kernel : gpu.collectives)
      communication[kernel.kind] += seconds(kernel.duration);
  }

  void add_host(const TraceAnalysis& trace) {
    add_steps(trace.host_steps);
    for (const OperatorRow& row : trace.operators.by_name)
      operators[row.name] += seconds(row.self_cpu);
  }

  void add_steps(const std::vector<Nanos>& times) {
    std::ranges::transform(times, std::back_inserter(steps), seconds);
    distinct_steps = std::max(distinct_steps, static_cast<double>(times.size()));
  }

  bool uses_gpu = false;
  bool has_steps = true;
  std::vector<double> steps;
  double distinct_steps =
      0;  ///< Those of one trace: the ranks' times of a step are not independent.
  double events = 0;
  Times kernels;
  Times idle;
  Times communication;
  Times operators;
};

std::vector<Change> changes(const Times& base, const Times& fresh) {
  std::map<std::string, Change> by_name;
  for (const auto& [name, time] : base) by_name[name].base = time;
  for (const auto& [name, time] : fresh) by_name[name].fresh = time;
  std::vector<Change> list;
  for (const auto& [name, change] : by_name) {
    if (change.base > 0 || change.fresh > 0) list.push_back({name, change.base, change.fresh});
  }
  std::ranges::stable_sort(list, std::greater(),
                           [](const Change& change) { return std::abs(change.growth()); });
  return list;
}

std::optional<double> margin_between(const TraceDigest& base, const TraceDigest& fresh) {
  if (std::min(base.distinct_steps, fresh.distinct_steps) < 2) return std::nullopt;
  return t_95(base.distinct_steps + fresh.distinct_steps - 2) *
         std::sqrt(variance(base.steps) / base.distinct_steps +
                   variance(fresh.steps) / fresh.distinct_steps);
}

/// Empty if the sides' steps can be taken for the same.
std::string why_unlike(const TraceDigest& base, const TraceDigest& fresh) {
  if (base.uses_gpu != fresh.uses_gpu)
    return fmt::format("only {} has GPU work", base.uses_gpu ? "BASE" : "NEW");
  if (base.has_steps != fresh.has_steps)
    return fmt::format("only {} marks its steps; {}", base.has_steps ? "BASE" : "NEW", how_to_mark);
  const double before = base.events / static_cast<double>(base.steps.size());
  const double after = fresh.events / static_cast<double>(fresh.steps.size());
  if (base.has_steps || std::abs(after - before) <= max_event_difference * before) return "";
  return fmt::format(
      "the traces mark no steps, and with {:.0f} and {:.0f} GPU events they may not hold equally "
      "many; {}",
      before, after, how_to_mark);
}

}  // namespace

Comparison compare_traces(const TraceSide& base_side, const TraceSide& fresh_side,
                          double threshold) {
  const TraceDigest base(base_side, "BASE");
  const TraceDigest fresh(fresh_side, "NEW");
  const std::optional<double> margin = margin_between(base, fresh);
  const Change typical{"median", median(base.steps), median(fresh.steps), margin};
  const Change average{"mean", mean(base.steps), mean(fresh.steps), margin};
  Comparison result{.threshold = threshold,
                    .measured = typical,
                    .median = typical,
                    .mean = average,
                    .kernels = changes(base.kernels, fresh.kernels),
                    .is_of_traces = true,
                    .idle = changes(base.idle, fresh.idle),
                    .communication = changes(base.communication, fresh.communication),
                    .operators = changes(base.operators, fresh.operators)};
  if (!base.has_steps || !fresh.has_steps)
    result.notes.emplace_back("a trace that marks no steps counts as one step");
  if (!margin) result.notes.emplace_back("there are too few steps to tell a change from noise");
  result.message = why_unlike(base, fresh);
  if (result.message.empty())
    std::tie(result.outcome, result.message) = judge(result, typical, average);
  return result;
}

}  // namespace profrun::analysis
