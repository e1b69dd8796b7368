#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/findings/difference.hpp"
#include "analysis/findings/steady_samples.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {
namespace {

using Times = std::span<const double>;

/// The fewest steps that make a fast or a slow stretch.
constexpr size_t min_stretch = 10;

/// Each step's time without what a busy or slow host added.
std::vector<double> times_on_idle_host(const JobProfile& job) {
  std::vector<double> times;
  times.reserve(job.steps.size());
  for (const JobStep& step : job.steps) {
    times.push_back(step.time() - step.gain(&StepRecord::busy_on_idle_host));
  }
  return times;
}

/// A running median of five, which drops spikes and keeps edges where they are. Slow steps that are
/// too few to make a stretch are capped at the time of the other steps.
std::vector<double> smoothed(Times times) {
  std::vector<double> result;
  result.reserve(times.size());
  for (size_t i = 0; i < times.size(); ++i) {
    result.push_back(median(times.subspan(std::clamp<size_t>(i, 2, times.size() - 3) - 2, 5)));
  }
  const double cap = quantile(
      result, 1 - static_cast<double>(min_stretch - 1) / static_cast<double>(result.size() - 1));
  for (double& time : result) time = std::min(time, cap);
  return result;
}

/// The index that splits the times so as to explain most of their variance, if most steps after it
/// are slower than most before.
std::optional<size_t> rise_in(Times times, Times smooth) {
  const double total = std::accumulate(smooth.begin(), smooth.end(), 0.0);
  const auto count = static_cast<double>(smooth.size());
  double before = 0;
  double best = 0;
  size_t split = 0;
  for (size_t i = 1; i + min_stretch <= smooth.size(); ++i) {
    before += smooth[i - 1];
    const auto first = static_cast<double>(i);
    const double rise = (total - before) / (count - first) - before / first;
    const double score = rise * std::sqrt(first * (count - first));
    if (i >= min_stretch && score > best) std::tie(best, split) = std::pair(score, i);
  }
  if (split == 0) return std::nullopt;
  const Times fast = times.first(split);
  const Times slow = times.subspan(split);
  const bool is_clear =
      quantile(slow, 0.25) > quantile(fast, 0.75) && median(slow) > median(fast) * (1 + min_cost);
  return is_clear ? std::optional(split) : std::nullopt;
}

/// Each rank's mean phases over some of the steps.
std::vector<PhaseSums> phases_by_rank(const JobProfile& job, std::span<const JobStep> steps) {
  std::vector<PhaseSums> sums(job.ranks.size());
  for (const JobStep& step : steps) {
    for (const StepRecord& record : step.records)
      sums[record.rank_index].add(record, 1 / static_cast<double>(steps.size()));
  }
  return sums;
}

/// The ranks whose own time grew most, and the part that grew on the worst of them.
std::pair<std::vector<int>, std::optional<Difference>> what_grew(const JobProfile& job,
                                                                 std::span<const JobStep> fast,
                                                                 std::span<const JobStep> slow) {
  const std::vector<PhaseSums> before = phases_by_rank(job, fast);
  const std::vector<PhaseSums> after = phases_by_rank(job, slow);
  std::vector<Difference> growth;
  Difference wait{Phase::wait};
  for (size_t rank = 0; rank < before.size(); ++rank) {
    growth.push_back(largest_difference(after[rank], before[rank], Among::work_and_stalls));
    wait.here += after[rank].phases.waiting() / static_cast<double>(before.size());
    wait.elsewhere += before[rank].phases.waiting() / static_cast<double>(before.size());
  }
  const Difference& worst = *std::ranges::max_element(growth, {}, &Difference::excess);
  // If no rank's work accounts for the longer waits, the network does.
  const bool is_network = wait.excess() > 2 * worst.excess();
  std::vector<int> ranks;
  for (size_t rank = 0; rank < growth.size(); ++rank) {
    if (is_network || growth[rank].excess() >= std::min(worst.excess() / 2, worst.excess()))
      ranks.push_back(job.ranks[rank].rank);
  }
  if (is_network) return {ranks, wait};
  const auto* unnamed = std::get_if<Difference::Unnamed>(&worst.part);
  const bool says_nothing = unnamed != nullptr && *unnamed == Difference::Unnamed::whole_step &&
                            ranks.size() == job.ranks.size();
  return {ranks, says_nothing ? std::nullopt : std::optional(worst)};
}

/// CUPTI can stay attached after a window, and slow the job. But a window that --capture-slow
/// opened came after the slowdown.
bool began_with_capture(const stats::Run& run, int64_t last_fast, int64_t first_slow) {
  return run.disturbances.any_within(last_fast, first_slow) &&
         std::ranges::none_of(run.slow_spells, [&](const stats::SlowSpell& spell) {
           return spell.last >= last_fast && spell.first <= first_slow;
         });
}

/// The first index and the count of the consecutive times that exceed `limit` by most in all.
std::pair<size_t, size_t> worst_stretch(Times times, double limit) {
  std::pair<size_t, size_t> worst;
  double most = 0;
  double excess = 0;
  for (size_t first = 0, at = 0; at < times.size(); ++at) {
    // Capped, so that two spikes cannot join the steps between them.
    excess += std::min(times[at] - limit, limit / 4);
    if (excess <= 0) std::tie(first, excess) = std::pair(at + 1, 0.0);
    if (excess > most) std::tie(most, worst) = std::pair(excess, std::pair(first, at + 1 - first));
  }
  return worst;
}

/// The seconds a step by stack, over some steps that take `time` each.
StackTimes stacks_of(const stats::Run& run, std::span<const JobStep> steps, double time) {
  StackTimes sampled;
  for (const auto& [stack, seconds] :
       run.samples.by_step.between(steps.front().step, steps.back().step))
    sampled.add(stack, {0, seconds});
  StackTimes scaled;
  if (sampled.total.seconds > 0) scaled.add(sampled, time / sampled.total.seconds);
  return scaled;
}

}  // namespace

std::optional<PastSlowdown> past_slowdown(const Input& input) {
  const JobProfile& job = input.job;
  const std::vector<double> all = times_on_idle_host(job);
  if (all.size() < 2 * min_stretch) return std::nullopt;
  const double limit = 1.25 * quantile(all, 0.2);
  const auto [first, count] = worst_stretch(all, limit);
  const size_t after = all.size() - first - count;
  if (count < min_stretch || std::max(first, after) < min_stretch) return std::nullopt;
  const auto beside = [&, from = first, size = count](auto each) {
    return from >= after ? each.first(from) : each.subspan(from + size);
  };
  const Times slow = Times(all).subspan(first, count);
  const double usual = median(beside(Times(all)));
  // The median, since stalls that fall into the stretch are no part of it.
  const double cost = (median(slow) - usual) * static_cast<double>(count) /
                      (job.step_time * static_cast<double>(all.size()));
  if (quantile(slow, 0.25) < limit || cost < input.min_difference()) return std::nullopt;

  const std::span steps = std::span(job.steps).subspan(first, count);
  const auto [ranks, growth] = what_grew(job, beside(std::span(job.steps)), steps);
  return PastSlowdown{
      ranks,
      std::min(cost, 1.0),
      {steps.front().step, steps.back().step, job.is_sampled, median(slow), usual, growth}};
}

/// The cost is the time beyond the earlier pace.
Matches slowdown(const Input& input) {
  const JobProfile& job = input.job;
  const std::vector<double> all = times_on_idle_host(job);
  if (all.size() < 2 * min_stretch) return {};
  const std::vector<double> all_smooth = smoothed(all);
  const Times times = all;
  const Times smooth = all_smooth;
  // A gradual rise splits near its middle, so split the earlier steps again until they are flat.
  size_t onset = times.size();
  while (const auto earlier = rise_in(times.first(onset), smooth.first(onset))) onset = *earlier;
  if (onset == times.size()) return {};

  // The rise may have begun within the first steps, where no split may lie.
  const double halfway = (median(times.first(onset)) + median(times.subspan(onset))) / 2;
  while (onset > min_stretch / 2 && times[onset - 1] > halfway) --onset;

  const size_t last = std::max(min_stretch / 2, std::min(times.size() / 10, times.size() - onset));
  const double before = median(times.first(onset));
  const double after = median(times.subspan(onset));
  const double now = median(times.last(last));
  const double cost = (mean(smooth.subspan(onset)) - before) *
                      static_cast<double>(times.size() - onset) /
                      (job.step_time * static_cast<double>(times.size()));
  if (cost < input.min_difference() || now < (before + after) / 2) return {};

  const auto [ranks, growth] =
      what_grew(job, std::span(job.steps).first(onset), std::span(job.steps).last(last));
  const int64_t since = job.steps[onset].step;
  const bool host_sets_pace = std::ranges::any_of(job.ranks, [&](const RankProfile& rank) {
    return host_bound_share(rank) + rank.phases.sum<PhaseKind::stall>() / rank.time >= cost / 2;
  });
  const Places where = places_of_excess(
      input.stacks, stacks_of(input.run, std::span(job.steps).subspan(onset), after),
      stacks_of(input.run, std::span(job.steps).first(onset), before), std::min(cost, 1.0));
  return {{ranks, std::min(cost, 1.0),
           Slowdown{{since, job.steps.back().step, job.is_sampled, now, before, growth},
                    began_with_capture(input.run, job.steps[onset - 1].step, since)},
           host_sets_pace ? where : Places()}};
}

}  // namespace profrun::analysis::rules
