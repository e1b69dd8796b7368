#include "analysis/findings/slowdown.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "analysis/findings/parts.hpp"
#include "analysis/statistics.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

using Times = std::span<const double>;

constexpr size_t shortest_part = 10;

/// Each step's time without what a busy or slow host added.
std::vector<double> own_times(const JobProfile& job) {
  std::vector<double> times;
  times.reserve(job.steps.size());
  for (const JobStep& step : job.steps) {
    times.push_back(step.time() - step.gain(&Turn::unhindered));
  }
  return times;
}

/// A running median of five, which drops spikes and keeps edges where they are. A slow spell too
/// short to be a part of its own is cut down to the other steps.
std::vector<double> smoothed(Times times) {
  std::vector<double> result;
  result.reserve(times.size());
  for (size_t i = 0; i < times.size(); ++i) {
    result.push_back(median(times.subspan(std::clamp<size_t>(i, 2, times.size() - 3) - 2, 5)));
  }
  const double cap = quantile(
      result, 1 - static_cast<double>(shortest_part - 1) / static_cast<double>(result.size() - 1));
  for (double& time : result) time = std::min(time, cap);
  return result;
}

/// The split that explains most of the variance, if most steps after it are slower than most
/// before.
std::optional<size_t> rise_in(Times times, Times smooth) {
  const double total = std::accumulate(smooth.begin(), smooth.end(), 0.0);
  const auto count = static_cast<double>(smooth.size());
  double before = 0;
  double best = 0;
  size_t split = 0;
  for (size_t i = 1; i + shortest_part <= smooth.size(); ++i) {
    before += smooth[i - 1];
    const auto first = static_cast<double>(i);
    const double rise = (total - before) / (count - first) - before / first;
    const double score = rise * std::sqrt(first * (count - first));
    if (i >= shortest_part && score > best) std::tie(best, split) = std::pair(score, i);
  }
  if (split == 0) return std::nullopt;
  const Times fast = times.first(split);
  const Times slow = times.subspan(split);
  const bool is_clear =
      quantile(slow, 0.25) > quantile(fast, 0.75) && median(slow) > median(fast) * (1 + least_cost);
  return is_clear ? std::optional(split) : std::nullopt;
}

/// Each rank's mean parts over some of the steps.
std::vector<Parts> parts_by_rank(const JobProfile& job, std::span<const JobStep> steps) {
  std::vector<Parts> parts(job.ranks.size());
  for (const JobStep& step : steps) {
    for (const Turn& turn : step.turns) {
      parts[turn.rank].add(turn, 1 / static_cast<double>(steps.size()));
    }
  }
  return parts;
}

/// The ranks whose own time grew most, and the part that grew on the worst of them.
std::pair<std::vector<size_t>, Difference> what_grew(const JobProfile& job,
                                                     std::span<const JobStep> fast,
                                                     std::span<const JobStep> slow) {
  const std::vector<Parts> before = parts_by_rank(job, fast);
  const std::vector<Parts> after = parts_by_rank(job, slow);
  std::vector<Difference> parts;
  std::vector<double> growth;
  Difference wait{"wait for other ranks"};
  for (size_t rank = 0; rank < before.size(); ++rank) {
    const Difference& part =
        parts.emplace_back(largest_difference(after[rank], before[rank], Among::busy));
    growth.push_back(part.here - part.elsewhere);
    wait.here += after[rank].phases[Phase::wait] / static_cast<double>(before.size());
    wait.elsewhere += before[rank].phases[Phase::wait] / static_cast<double>(before.size());
  }
  const auto worst = std::ranges::max_element(growth);
  // If no rank's work accounts for the longer waits, the network does.
  const bool is_network = wait.here - wait.elsewhere > 2 * *worst;
  std::vector<size_t> ranks;
  for (size_t rank = 0; rank < growth.size(); ++rank) {
    if (is_network || growth[rank] >= std::min(*worst / 2, *worst)) ranks.push_back(rank);
  }
  return {ranks, is_network ? wait : parts[static_cast<size_t>(worst - growth.begin())]};
}

std::string growth_text(const JobProfile& job, const std::vector<int>& ranks,
                        const Difference& part) {
  if (part.name == "work" && ranks.size() == job.ranks.size()) return "";
  return fmt::format("; on {}, the {} went from {} to {}", ranks_text(ranks), part.name,
                     duration_text(part.elsewhere), duration_text(part.here));
}

/// The first and the count of the consecutive times that exceed `bar` by most in all.
std::pair<size_t, size_t> worst_stretch(Times times, double bar) {
  std::pair<size_t, size_t> worst;
  double most = 0;
  double excess = 0;
  for (size_t first = 0, at = 0; at < times.size(); ++at) {
    // Capped, so that two spikes cannot join the steps between them.
    excess += std::min(times[at] - bar, bar / 4);
    if (excess <= 0) std::tie(first, excess) = std::pair(at + 1, 0.0);
    if (excess > most) std::tie(most, worst) = std::pair(excess, std::pair(first, at + 1 - first));
  }
  return worst;
}

}  // namespace

std::optional<std::string> slow_spell(const JobProfile& job) {
  const std::vector<double> all = own_times(job);
  if (all.size() < 2 * shortest_part) return std::nullopt;
  const double bar = 1.25 * quantile(all, 0.2);
  const auto [first, count] = worst_stretch(all, bar);
  const size_t after = all.size() - first - count;
  if (count < shortest_part || std::max(first, after) < shortest_part) return std::nullopt;
  const auto beside = [&, from = first, size = count](auto each) {
    return from >= after ? each.first(from) : each.subspan(from + size);
  };
  const Times slow = Times(all).subspan(first, count);
  const double usual = median(beside(Times(all)));
  const double cost = (mean(slow) - usual) * static_cast<double>(count) /
                      (job.step_time * static_cast<double>(all.size()));
  if (quantile(slow, 0.25) < bar || cost < job.least_difference()) return std::nullopt;

  const std::span steps = std::span(job.steps).subspan(first, count);
  const auto [indexes, part] = what_grew(job, beside(std::span(job.steps)), steps);
  return fmt::format("a slow spell in {}steps {}-{} cost {} of the run: they took {}, against {}{}",
                     job.is_sampled ? "about " : "", steps.front().step, steps.back().step,
                     percent_text(std::min(cost, 1.0)), duration_text(median(slow)),
                     duration_text(usual), growth_text(job, job.numbers(indexes), part));
}

std::optional<Slowdown> slowdown(const JobProfile& job) {
  const std::vector<double> all = own_times(job);
  if (all.size() < 2 * shortest_part) return std::nullopt;
  const std::vector<double> all_smooth = smoothed(all);
  const Times times = all;
  const Times smooth = all_smooth;
  // A slope splits in the middle, again and again, back to where it began.
  size_t onset = times.size();
  while (const auto earlier = rise_in(times.first(onset), smooth.first(onset))) onset = *earlier;
  if (onset == times.size()) return std::nullopt;

  // It may have begun sooner than a split may lie.
  const double halfway = (median(times.first(onset)) + median(times.subspan(onset))) / 2;
  while (onset > shortest_part / 2 && times[onset - 1] > halfway) --onset;

  const size_t last =
      std::max(shortest_part / 2, std::min(times.size() / 10, times.size() - onset));
  const double before = median(times.first(onset));
  const double after = median(times.subspan(onset));
  const double now = median(times.last(last));
  const double cost = (mean(smooth.subspan(onset)) - before) *
                      static_cast<double>(times.size() - onset) /
                      (job.step_time * static_cast<double>(times.size()));
  if (cost < job.least_difference() || now < (before + after) / 2) return std::nullopt;

  const auto [indexes, part] =
      what_grew(job, std::span(job.steps).first(onset), std::span(job.steps).last(last));
  const std::vector<int> ranks = job.numbers(indexes);
  const int64_t since = job.steps[onset].step;
  std::string message = fmt::format(
      "steps have been slower since {}step {}, costing {} of the run: they took {} before, and {} "
      "at the end",
      job.is_sampled ? "about " : "", since, percent_text(std::min(cost, 1.0)),
      duration_text(before), duration_text(now));
  message += growth_text(job, ranks, part);
  return Slowdown{{Cause::slowdown, ranks, std::min(cost, 1.0), std::move(message),
                   "Run with --capture-slow, or capture one window before that step and one after "
                   "it with profrun ctl start, and compare their operators."},
                  job.steps[onset - 1].step,
                  since};
}

}  // namespace profrun::analysis
