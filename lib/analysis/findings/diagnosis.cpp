#include "analysis/findings/diagnosis.hpp"

#include <algorithm>

#include "analysis/findings/messages.hpp"
#include "analysis/findings/period.hpp"
#include "analysis/findings/steady_samples.hpp"
#include "analysis/hosts.hpp"
#include "analysis/processor_speed.hpp"
#include "analysis/statistics.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

constexpr size_t slowest_shown = 5;
/// A job that fails within this many steps has a fault to fix before its speed matters.
constexpr int64_t early_failure_steps = 30;

std::vector<SlowStep> slowest_steps(const JobProfile& job) {
  std::map<uint64_t, SlowStep> by_key;
  for (const RankProfile& rank : job.ranks) {
    for (const StepRecord& record : rank.slowest) {
      SlowStep& known = by_key.try_emplace(record.key(), rank, record).first->second;
      if (record.busy() > known.sample.busy()) known = {rank, record};
    }
  }
  std::vector<SlowStep> steps;
  steps.reserve(by_key.size());
  for (const auto& [key, step] : by_key) steps.push_back(step);
  std::ranges::stable_sort(steps, std::greater(),
                           [](const SlowStep& each) { return each.sample.time; });
  while (steps.size() > slowest_shown) steps.pop_back();
  return steps;
}

std::vector<GpuCapture> captures_in(const stats::Run& run, const JobProfile& job,
                                    const GpuOf& gpu_of) {
  std::vector<GpuCapture> captures;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      const GpuBreakdown* gpu = gpu_of(window);
      if (gpu == nullptr) continue;
      GpuCapture& capture = captures.emplace_back(GpuCapture{number, gpu});
      capture.is_ours = true;
      capture.has_peers = run.ranks.size() > 1 || run.world_size > 1;
      if (job.steady_steps == 0 || window.end() == window.start()) continue;
      const int64_t steps = gpu->later.steps > 0 ? gpu->later.steps : window.end() - window.start();
      capture.undisturbed = Seconds(job.step_time * static_cast<double>(steps));
    }
  }
  return captures;
}

/// The share of the run that steps of over twice the median took beyond the median.
double cost_of_slow_steps(const JobProfile& job) {
  std::vector<double> times;
  std::ranges::transform(job.steps, std::back_inserter(times), &JobStep::time);
  if (times.empty() || job.step_time <= 0) return 0;
  // A sample may lack the slow steps, so compare the exact mean with that of the other steps.
  const double usual = median(times);
  for (double& time : times) time = time > 2 * usual ? usual : time;
  return 1 - mean(times) / job.step_time;
}

std::optional<rules::Period> period_of_slow_steps(const JobProfile& job, double cost) {
  return rules::period_of(job, &StepRecord::busy, cost * job.step_time / 2);
}

bool has_failed_early(const rules::Input& input) {
  return input.run.ending && input.run.ending->failure &&
         input.job.steady_steps < early_failure_steps;
}

rules::NoCause no_cause(const rules::Input& input) {
  const JobProfile& job = input.job;
  if (!job.can_be_judged()) return {.too_few_steps = job.steady_steps};
  if (has_failed_early(input)) return {.steps_until_failure = job.ranks.front().stats->steps};
  const auto has_phases = [](const RankProfile& rank) { return rank.rest() < rank.time; };
  const double cost = cost_of_slow_steps(job);
  return {.slowdown = rules::past_slowdown(input),
          .cost_of_slow_steps = cost,
          .period = period_of_slow_steps(job, cost),
          .lacks_phases = input.captures.empty() && std::ranges::none_of(job.ranks, has_phases)};
}

/// The lines that take most of a step, or its phases where there is a GPU or there are no samples.
std::string largest_parts(const rules::Input& input) {
  std::vector<int> ranks;
  PhaseSums sums;
  for (const RankProfile& rank : input.job.ranks) {
    ranks.push_back(rank.rank);
    if (rank.time > 0) sums.add(rank, 1 / rank.time / static_cast<double>(input.job.ranks.size()));
  }
  std::vector<std::pair<std::string, double>> parts;
  const StackTimes samples = rules::samples_of(
      input, ranks, [](const stats::SampleKey& key) { return rules::is_steady(key); });
  if (samples.total.count >= rules::min_samples && !input.job.uses_gpu) {
    for (const Place& place : places_of(input.stacks, samples, 1))
      parts.emplace_back(place_text(place.frame), place.share);
  } else {
    for (const protocol::PhaseTraits& row : protocol::phase_table) {
      if (sums.phases[row.phase] >= rules::min_cost)
        parts.emplace_back(row.name, sums.phases[row.phase]);
    }
    if (!parts.empty() && sums.rest >= rules::min_cost)
      parts.emplace_back("time outside the phases", sums.rest);
  }
  std::ranges::stable_sort(parts, std::greater(), [](const auto& part) { return part.second; });
  parts.resize(std::min<size_t>(parts.size(), 2));
  return rules::largest_parts_text(parts);
}

/// The steady state's time, or without one the longest capture's.
double steady_seconds(const rules::Input& input) {
  double captured = 0;
  for (const GpuCapture& capture : input.captures)
    captured = std::max(captured, Seconds(capture.gpu->totals.span).count());
  return input.job.steady_steps > 0
             ? input.job.step_time * static_cast<double>(input.job.steady_steps)
             : captured;
}

bool is_of_wall_time(const rules::Match& match) {
  return std::visit([]<typename Evidence>(
                        const Evidence&) { return std::is_base_of_v<rules::WallShare, Evidence>; },
                    match.evidence);
}

/// Says so if slow steps cost far more than the findings about the steady state explain.
std::string unexplained_loss(const rules::Input& input, double explained) {
  if (!input.job.can_be_judged()) return "";
  if (input.time.rank)
    explained +=
        input.run.ranks.at(*input.time.rank).clock.compile_in_steps.count() / steady_seconds(input);
  const double left = cost_of_slow_steps(input.job) - explained;
  if (!(left >= std::max(2 * rules::min_cost, explained))) return "";
  return rules::unexplained_text(left, period_of_slow_steps(input.job, left));
}

void name_hosts(const stats::Run& run, Finding& finding) {
  constexpr std::array<std::string_view, 5> may_be_a_machines = {"straggler", "slowdown", "data",
                                                                 "contention", "throttling"};
  finding.hosts = hosts_that_stand_out(run, finding.ranks);
  if (!finding.hosts.empty() && std::ranges::count(may_be_a_machines, finding.cause.name) > 0)
    finding.advice += " " + hosts_sentence(finding.hosts, true);
}

/// Returns whether any finding is about speed.
bool apply_rules(rules::Input& input, Diagnosis& result) {
  for (rules::Rule* rule : rules::in_order)
    std::ranges::move(rule(input), std::back_inserter(input.earlier));
  result.collectives = input.collectives.rows;
  result.warnings = rules::debug_warnings(input.run, input.earlier);
  bool is_slow = false;
  double explained = 0;
  for (const rules::Match& match : input.earlier) {
    const bool is_about_speed = !match.is<rules::NonFinite>() && !match.is<rules::MemoryGrowth>();
    if (is_about_speed && has_failed_early(input)) continue;
    explained += is_about_speed && !is_of_wall_time(match) ? match.cost : 0;
    const auto* slowdown = std::get_if<rules::Slowdown>(&match.evidence);
    if (slowdown != nullptr && slowdown->began_with_capture) {
      result.warnings.push_back(rules::capture_warning(match));
      continue;
    }
    Finding& finding = result.findings.emplace_back(rules::finding_of(match));
    finding.seconds =
        match.cost * (is_of_wall_time(match) ? input.time.wall : steady_seconds(input));
    name_hosts(input.run, finding);
    is_slow = is_slow || is_about_speed;
  }
  std::ranges::stable_sort(result.findings, std::greater(),
                           [](const Finding& each) { return std::pair(each.seconds, each.cost); });
  if (is_slow) result.all_clear = unexplained_loss(input, explained);
  return is_slow;
}

}  // namespace

Diagnosis diagnose(const stats::Run& run, const GpuOf& gpu_of) {
  JobProfile job(run);
  rules::Input input{run, job, captures_in(run, job, gpu_of), mark_slow_processor(job)};
  Diagnosis result{.time = input.time,
                   .hot_spots = hot_spots(input.stacks, run.samples),
                   .is_judged = job.can_be_judged() && !has_failed_early(input),
                   .slowest = slowest_steps(job)};
  if (!apply_rules(input, result) && run.has_steps()) {
    result.all_clear = rules::all_clear_text(no_cause(input));
    if (result.is_judged) result.largest_parts = largest_parts(input);
  }
  if (result.is_judged && input.processor_cost >= rules::min_cost)
    result.processor = rules::processor_text(input.processor_cost);
  result.ranks = std::move(job.ranks);
  return result;
}

Diagnosis diagnose(const std::vector<GpuCapture>& captures) {
  const stats::Run no_run;
  const JobProfile no_steps(no_run);
  rules::Input input{no_run, no_steps, captures};
  Diagnosis result{.is_judged = !captures.empty()};
  if (!apply_rules(input, result) && result.is_judged) result.all_clear = rules::all_clear_text({});
  return result;
}

}  // namespace profrun::analysis
