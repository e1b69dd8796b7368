#include "analysis/findings/diagnosis.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/findings/balance.hpp"
#include "analysis/findings/non_finite.hpp"
#include "analysis/findings/slowdown.hpp"
#include "analysis/findings/stalls.hpp"
#include "analysis/findings/throttling.hpp"
#include "analysis/statistics.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

constexpr int64_t fewest_steps = 5;
constexpr size_t slowest_shown = 5;

std::vector<SlowStep> slowest_steps(const JobProfile& job) {
  std::map<uint64_t, SlowStep> by_key;
  for (const RankProfile& rank : job.ranks) {
    for (const stats::StepRecord& sample : rank.slowest) {
      SlowStep& known = by_key.try_emplace(sample.key(), rank, sample).first->second;
      if (sample.busy() > known.sample.busy()) known = {rank, sample};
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

/// CUPTI can stay attached after a window. One that --capture-slow opened came after its cause.
bool began_with_a_window(const stats::Run& run, const Slowdown& slowdown) {
  return run.disturbances.any_within(slowdown.last_fast_step, slowdown.first_slow_step) &&
         std::ranges::none_of(run.slow_spells, [&](const stats::SlowSpell& spell) {
           return spell.last >= slowdown.last_fast_step && spell.first <= slowdown.first_slow_step;
         });
}

std::string no_cause() {
  return fmt::format("no cause was found that costs {:.0f}% of the run or more", 100 * least_cost);
}

/// The time that steps of over twice the median took beyond it.
double cost_of_slow_steps(const JobProfile& job) {
  std::vector<double> times;
  std::ranges::transform(job.steps, std::back_inserter(times), &JobStep::time);
  if (times.empty() || job.step_time <= 0) return 0;
  // A sample may lack them, so they are what the exact mean has beyond the other steps.
  const double usual = median(times);
  for (double& time : times) time = time > 2 * usual ? usual : time;
  return 1 - mean(times) / job.step_time;
}

std::string all_clear(const JobProfile& job, bool has_gpu) {
  if (job.steady_steps < fewest_steps) {
    return fmt::format(
        "no verdict on speed: that takes {} timed training steps outside captures and after "
        "the first, and there {} {}",
        fewest_steps, job.steady_steps == 1 ? "is" : "are", job.steady_steps);
  }
  if (const auto spell = slow_spell(job)) return "no steady cause was found, but " + *spell;
  if (const double cost = cost_of_slow_steps(job); cost >= least_cost) {
    return fmt::format(
        "no steady cause was found, but single slow steps cost {} of the run; the reports list the "
        "slowest",
        percent_text(cost));
  }
  const bool has_phases = std::ranges::any_of(
      job.ranks, [](const RankProfile& rank) { return rank.rest() < rank.time; });
  return no_cause() +
         (has_phases || has_gpu ? "" : ", though the steps have no phases to judge by");
}

std::string processor_remark(const JobProfile& job) {
  if (job.swing < least_cost) return "";
  return fmt::format(
      "the processor's own speed varied, as on a shared or hot machine: at its best "
      "throughout, the run would have been {} shorter",
      percent_text(job.swing));
}

void sort_by_cost(Findings& findings) {
  std::ranges::stable_sort(findings, std::greater(), &Finding::cost);
}

}  // namespace

Diagnosis diagnose(const stats::Run& run, const GpuOf& gpu_of) {
  JobProfile job(run);
  Diagnosis result{.slowest = slowest_steps(job)};
  Findings& findings = result.findings;
  const auto add = [&](std::optional<Finding> finding) {
    if (finding) findings.push_back(std::move(*finding));
  };
  result.is_judged = job.steady_steps >= fewest_steps;
  if (result.is_judged) {
    findings = stalls(job);
    if (!run.has_separate_trainings) add(uneven_work(run, job));
    result.processor = processor_remark(job);
  }
  const std::vector<GpuCapture> captures = captures_in(run, job, gpu_of);
  for (Finding& finding : gpu_findings(captures, findings)) add(std::move(finding));
  add(throttling(run));
  if (const auto slower = slowdown(job); slower && began_with_a_window(run, *slower)) {
    result.warnings.push_back("the capture itself may have left the job slower: " +
                              slower->finding.message);
  } else if (slower) {
    add(slower->finding);
  }
  if (findings.empty() && run.has_steps()) result.all_clear = all_clear(job, !captures.empty());
  std::ranges::move(non_finite(run), std::back_inserter(findings));
  sort_by_cost(findings);
  result.ranks = std::move(job.ranks);
  return result;
}

Diagnosis diagnose(const std::vector<GpuCapture>& captures) {
  Diagnosis result{.findings = gpu_findings(captures, {}), .is_judged = !captures.empty()};
  sort_by_cost(result.findings);
  if (result.is_judged && result.findings.empty()) result.all_clear = no_cause();
  return result;
}

}  // namespace profrun::analysis
