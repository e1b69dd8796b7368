#include "analysis/findings/diagnosis.hpp"

#include <algorithm>

#include "analysis/findings/messages.hpp"
#include "analysis/processor_speed.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis {
namespace {

constexpr size_t slowest_shown = 5;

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

rules::NoCause no_cause(const rules::Input& input) {
  const JobProfile& job = input.job;
  if (!job.can_be_judged()) return {.too_few_steps = job.steady_steps};
  const auto has_phases = [](const RankProfile& rank) { return rank.rest() < rank.time; };
  return {.slowdown = rules::past_slowdown(input),
          .cost_of_slow_steps = cost_of_slow_steps(job),
          .lacks_phases = input.captures.empty() && std::ranges::none_of(job.ranks, has_phases)};
}

/// Returns whether any finding is about speed.
bool apply_rules(rules::Input& input, Diagnosis& result) {
  for (rules::Rule* rule : rules::in_order)
    std::ranges::move(rule(input), std::back_inserter(input.earlier));
  bool is_slow = false;
  for (const rules::Match& match : input.earlier) {
    const auto* slowdown = std::get_if<rules::Slowdown>(&match.evidence);
    if (slowdown != nullptr && slowdown->began_with_capture) {
      result.warnings.push_back(rules::capture_warning(match));
    } else {
      result.findings.push_back(rules::finding_of(match));
      is_slow = is_slow || !match.is<rules::NonFinite>();
    }
  }
  std::ranges::stable_sort(result.findings, std::greater(), &Finding::cost);
  return is_slow;
}

}  // namespace

Diagnosis diagnose(const stats::Run& run, const GpuOf& gpu_of) {
  JobProfile job(run);
  rules::Input input{run, job, captures_in(run, job, gpu_of), mark_slow_processor(job)};
  Diagnosis result{.is_judged = job.can_be_judged(), .slowest = slowest_steps(job)};
  if (!apply_rules(input, result) && run.has_steps())
    result.all_clear = rules::all_clear_text(no_cause(input));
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
