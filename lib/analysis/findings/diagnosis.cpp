#include "analysis/findings/diagnosis.hpp"

#include <algorithm>

#include "analysis/findings/messages.hpp"
#include "analysis/findings/table/sources.hpp"
#include "analysis/findings/table/steady_samples.hpp"
#include "analysis/hosts.hpp"
#include "analysis/processor_speed.hpp"
#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"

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
  std::vector<SlowStep> steps = to_vector(by_key, [](const auto& each) { return each.second; });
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

/// The share of the run that steps of over twice their baseline's median take beyond it, in the
/// table as the cures have left it. A step with a larger batch may take longer in proportion.
double cost_of_slow_steps(const rules::TimeTable& table) {
  const auto size_of = [](const rules::Row& row) {
    return row.step->mean(&StepRecord::batch_size);
  };
  double lost = 0;
  for (const std::span<const rules::Row> baseline : rules::baselines_of(table)) {
    const double usual_time = median(to_vector(baseline, &rules::Row::time));
    const double usual_size = median(to_vector(baseline, size_of));
    for (const rules::Row& row : baseline) {
      const double usual =
          usual_time * (usual_size > 0 ? std::max(size_of(row) / usual_size, 1.0) : 1);
      lost += row.time() > 2 * usual ? row.time() - usual : 0;
    }
  }
  return lost > 0 ? lost / static_cast<double>(table.rows.size()) / table.step_time : 0;
}

/// A sample may lack the slow steps, which the exact mean has.
double cost_of_unsampled_steps(const JobProfile& job, const rules::TimeTable& table) {
  if (!job.is_sampled || job.steps.empty()) return 0;
  double sampled = 0;
  for (const JobStep& step : job.steps) sampled += step.time;
  sampled = sampled / static_cast<double>(job.steps.size()) + table.unsampled.time();
  return std::max(1 - sampled / job.step_time, 0.0);
}

bool has_failed_early(const rules::Input& input) {
  return input.run.ending && input.run.ending->failure &&
         input.job.steady_steps < rules::early_failure_steps;
}

/// What can be said of the time that the findings leave. `explained` is what they cost together.
std::string rest_text(const rules::Input& input, const rules::TimeTable& table, double unsampled,
                      std::optional<double> explained) {
  const JobProfile& job = input.job;
  if (!job.can_be_judged())
    return explained ? "" : rules::all_clear_text({.too_few_steps = job.steady_steps});
  if (has_failed_early(input))
    return rules::all_clear_text({.steps_until_failure = job.ranks.front().stats->steps});
  const double cost = cost_of_slow_steps(table) + unsampled;
  const auto period = rules::period_of(
      table, [](const rules::Cell& cell) { return cell.total(); }, cost * table.step_time / 2);
  if (explained)
    return cost >= std::max(2 * rules::min_cost, *explained) ? rules::unexplained_text(cost, period)
                                                             : "";
  const auto has_phases = [](const RankProfile& rank) { return rank.rest() < rank.time; };
  return rules::all_clear_text(
      {.slowdown = rules::past_slowdown(input, table),
       .cost_of_slow_steps = cost,
       .period = period,
       .lacks_phases = input.captures.empty() && std::ranges::none_of(job.ranks, has_phases)});
}

/// On a GPU, the host's lines say nothing of where the device's time goes.
std::string top_place_text(const rules::Input& input, const Places& hot_spots) {
  if (!input.job.can_be_judged() && !input.job.uses_gpu)
    return hot_spots.empty() || input.time.wall < rules::min_wall_seconds
               ? ""
               : rules::top_place_text(hot_spots.front(), false);
  const std::vector<int> ranks = to_vector(input.job.ranks, &RankProfile::rank);
  const StackTimes samples = rules::samples_of(
      input, ranks, [](const stats::SampleKey& key) { return rules::is_steady(key); });
  const Places places = places_of(input.stacks, samples, 1);
  if (samples.total.count < rules::min_samples || input.job.uses_gpu || places.empty()) return "";
  return rules::top_place_text(places.front(), true);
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

void name_hosts(const stats::Run& run, Finding& finding) {
  constexpr std::array<std::string_view, 5> may_be_a_machines = {"straggler", "slowdown", "data",
                                                                 "contention", "throttling"};
  finding.hosts = hosts_that_stand_out(run, finding.ranks);
  if (!finding.hosts.empty() && std::ranges::count(may_be_a_machines, finding.cause.name) > 0)
    finding.advice += " " + hosts_sentence(finding.hosts, true);
}

/// Gives what the findings on the steady state cost together; none if no finding is about speed.
std::optional<double> add_findings(const rules::Input& input, rules::TimeTable& table,
                                   Diagnosis& result) {
  rules::Matches matches = rules::rank_cures(input, table);
  for (rules::Check* check : rules::checks)
    std::ranges::move(check(input), std::back_inserter(matches));
  result.collectives = input.collectives.rows;
  result.warnings = rules::debug_warnings(input.run, matches);
  std::optional<double> explained;
  for (const rules::Match& match : matches) {
    const bool is_about_speed = !match.is<rules::NonFinite>() && !match.is<rules::MemoryGrowth>();
    if (is_about_speed && has_failed_early(input)) continue;
    const auto* slowdown = std::get_if<rules::Slowdown>(&match.evidence);
    if (slowdown != nullptr && slowdown->began_with_capture) {
      result.warnings.push_back(rules::capture_warning(match));
      continue;
    }
    Finding& finding = result.findings.emplace_back(rules::finding_of(match));
    finding.is_of_wall_time = is_of_wall_time(match);
    finding.seconds =
        match.cost * (finding.is_of_wall_time ? input.time.wall : steady_seconds(input));
    name_hosts(input.run, finding);
    if (is_about_speed)
      explained = explained.value_or(0) + (finding.is_of_wall_time ? 0 : match.cost);
  }
  std::ranges::stable_sort(result.findings, std::greater(),
                           [](const Finding& each) { return std::pair(each.seconds, each.cost); });
  return explained;
}

}  // namespace

Diagnosis diagnose(const stats::Run& run, const GpuOf& gpu_of) {
  JobProfile job(run);
  const rules::Input input{run, job, captures_in(run, job, gpu_of), mark_slow_processor(job)};
  Diagnosis result{.time = input.time,
                   .hot_spots = hot_spots(input.stacks, run.samples),
                   .is_judged = job.can_be_judged() && !has_failed_early(input),
                   .slowest = slowest_steps(job)};
  for (const RankProfile& rank : job.ranks)
    result.step.add(rank, 1 / static_cast<double>(job.ranks.size()));
  rules::TimeTable table = rules::table_of(input);
  const double unsampled =
      input.time.parts[TimeUse::compile] > 0 ? 0 : cost_of_unsampled_steps(job, table);
  const std::optional<double> explained = add_findings(input, table, result);
  if (run.has_steps()) result.all_clear = rest_text(input, table, unsampled, explained);
  if (!explained && !has_failed_early(input))
    result.top_place = top_place_text(input, result.hot_spots);
  if (result.is_judged && input.processor_cost >= rules::min_cost)
    result.processor = rules::processor_text(input.processor_cost);
  result.ranks = std::move(job.ranks);
  return result;
}

Diagnosis diagnose(const std::vector<GpuCapture>& captures) {
  const stats::Run no_run;
  const JobProfile no_steps(no_run);
  const rules::Input input{no_run, no_steps, captures};
  rules::TimeTable table = rules::table_of(input);
  Diagnosis result{.is_judged = !captures.empty()};
  if (!add_findings(input, table, result) && result.is_judged)
    result.all_clear = rules::all_clear_text({});
  return result;
}

}  // namespace profrun::analysis
