#include <algorithm>
#include <cmath>

#include "analysis/findings/pace.hpp"
#include "analysis/findings/rules.hpp"
#include "analysis/findings/table/steady_samples.hpp"
#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"

namespace profrun::analysis::rules {
namespace {

using Steps = std::span<const Row>;

/// The median time before any cure. A sampled part differs by chance between stretches of steps,
/// and so does what its cure leaves. A rise therefore counts only as far as it was measured.
double measured_pace(Steps steps) { return median(to_vector(steps, &Row::measured)); }

/// Whether the measured pace is often below `halfway` in the later half of the last `slow` steps.
/// It then only wanders, as on a busy host.
bool keeps_recovering(Steps steps, size_t slow, double halfway) {
  const std::vector<double> pace = smoothed(to_vector(steps, &Row::measured));
  return quantile(Times(pace).last((slow + 1) / 2), 0.25) < halfway;
}

/// Each rank's mean phases over some of the steps. Waits that were not timed lie in the other
/// phases, so such steps count only if there are no others.
std::vector<PhaseSums> phases_by_rank(const JobProfile& job, Steps rows) {
  std::vector<const JobStep*> steps = to_vector(rows, &Row::step);
  if (!std::ranges::all_of(steps, &JobStep::has_untimed_waits))
    std::erase_if(steps, std::mem_fn(&JobStep::has_untimed_waits));
  std::vector<PhaseSums> sums(job.ranks.size());
  for (const JobStep* step : steps) {
    for (const RankStep& each : step->ranks)
      sums[each.rank].add(*each.record, 1 / static_cast<double>(steps.size()));
  }
  return sums;
}

/// The ranks whose own time grew most, and the part that grew on the worst of them.
std::pair<std::vector<int>, std::optional<Difference>> what_grew(const JobProfile& job, Steps fast,
                                                                 Steps slow) {
  const auto has_timed_waits = [](Steps steps) {
    return std::ranges::any_of(steps, [](const Row& row) { return !row.step->has_untimed_waits; });
  };
  if (has_timed_waits(fast) != has_timed_waits(slow))
    return {to_vector(job.ranks, &RankProfile::rank), std::nullopt};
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

/// The seconds a step by stack, over some steps that take `time` each.
StackTimes stacks_of(const Input& input, Steps steps, double time) {
  StackTimes sampled;
  double all = 0;
  for (const auto& [stack, seconds] :
       input.run.samples.by_step.between(steps.front().step->step, steps.back().step->step)) {
    all += seconds;
    if (!input.job.uses_gpu || !may_await_device(input.stacks[stack]))
      sampled.add(stack, {0, seconds});
  }
  StackTimes scaled;
  if (all > 0) scaled.add(sampled, time / all);
  return scaled;
}

/// The median over some steps of a figure's mean over the ranks.
template <typename Value>
double usual_of(Steps steps, const Value& value) {
  return median(to_vector(steps, [&](const Row& row) { return row.step->mean(value); }));
}

/// The seconds by which a phase is longer in the slow steps.
double growth_of(Phase phase, Steps fast, Steps slow) {
  const auto time = [&](const StepRecord& record) { return record.phases[phase]; };
  return usual_of(slow, time) - usual_of(fast, time);
}

/// Whether batches that grow by degrees explain it. Attention grows with the square of a sequence.
bool is_by_design(Steps fast, Steps slow, double slower_by) {
  const double larger_by =
      usual_of(slow, &StepRecord::batch_size) / usual_of(fast, &StepRecord::batch_size);
  // A size may count the nodes of a graph, which also grows when kept losses are summed. The
  // backward pass then keeps its time.
  const auto backward = [](const StepRecord& record) { return record.phases[Phase::backward]; };
  const bool has_more_to_train =
      usual_of(slow, backward) >= (1 + (slower_by - 1) / 4) * usual_of(fast, backward);
  return larger_by > 1 + min_cost && slower_by < larger_by * larger_by * (1 + min_cost) &&
         has_more_to_train;
}

/// Whether the fast steps only used up the batches that had been loaded ahead.
bool is_queue_running_dry(const Input& input, const TimeTable& table, Steps fast, Steps slow,
                          double rise) {
  double loading = growth_of(Phase::data, fast, slow);
  for (const TableRank& rank : table.ranks) {
    if (!rank.stacks.contains(Part::making_batches)) continue;
    const StackTimes& shares = rank.stacks.at(Part::making_batches);
    loading = std::max(loading, share_with(input, shares, awaiting_messages) *
                                    shares.total.seconds * table.step_time);
  }
  return slow.front().step->step - fast.front().step->step <= prefetched_batches &&
         2 * loading >= rise;
}

/// The median of each part, for each rank.
std::vector<Cell> usual_cells(size_t ranks, Steps steps) {
  std::vector<std::array<std::vector<double>, part_count>> values(ranks);
  for (const Row& row : steps) {
    for (const Cell& cell : row.cells) {
      for (size_t part = 0; part < part_count; ++part)
        values[cell.rank][part].push_back(cell.parts[part]);
    }
  }
  std::vector<Cell> usual(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) {
    std::ranges::transform(values[rank], usual[rank].parts.begin(), [](const auto& all) {
      return all.empty() ? INFINITY : static_cast<float>(median(all));
    });
  }
  return usual;
}

/// Brings each of the `slow` steps back to the earlier pace, in the parts that have grown.
Change back_to_pace(const std::vector<Cell>& usual, Steps slow, Times smooth, double pace) {
  std::map<const JobStep*, double> excess;
  for (size_t i = 0; i < slow.size(); ++i) excess[slow[i].step] = smooth[i] - pace;
  return [usual, excess](Row& row) {
    if (!excess.contains(row.step)) return;
    const double time = row.time() - excess.at(row.step);
    for (Cell& cell : row.cells) {
      Cell grown;
      std::ranges::transform(cell.parts, usual[cell.rank].parts, grown.parts.begin(),
                             [](float now, float before) { return std::max(now - before, 0.0F); });
      grown[Part::no_cpu] = grown[Part::noise] = 0;
      if (cell.total() <= time || grown.total() <= 0) continue;
      const auto share = static_cast<float>(std::min((cell.total() - time) / grown.total(), 1.0));
      for (size_t part = 0; part < part_count; ++part)
        cell.parts[part] -= share * grown.parts[part];
    }
  };
}

std::optional<PastSlowdown> spell_in(const Input& input, const TimeTable& table, Steps baseline) {
  const std::vector<double> all = to_vector(baseline, &Row::time_on_idle_host);
  const double limit = 1.25 * quantile(all, 0.2);
  const auto [first, count] = worst_stretch(all, limit);
  const size_t after = all.size() - first - count;
  if (count < min_stretch || std::max(first, after) < min_stretch) return std::nullopt;
  const auto beside = [&, from = first, size = count](auto each) {
    return from >= after ? each.first(from) : each.subspan(from + size);
  };
  const Times slow = Times(all).subspan(first, count);
  const Steps steps = baseline.subspan(first, count);
  const double usual = median(beside(Times(all)));
  const double slow_pace = measured_pace(steps);
  const double usual_pace = measured_pace(beside(baseline));
  // The median, since stalls that fall into the stretch are no part of it.
  const double cost = std::min(median(slow) - usual, slow_pace - usual_pace) *
                      static_cast<double>(count) /
                      (table.step_time * static_cast<double>(table.rows.size()));
  if (quantile(slow, 0.25) < limit || cost < input.min_difference() ||
      is_by_design(beside(baseline), steps, median(slow) / usual))
    return std::nullopt;
  const auto [ranks, growth] = what_grew(input.job, beside(baseline), steps);
  return PastSlowdown{ranks,
                      std::min(cost, 1.0),
                      {steps.front().step->step, steps.back().step->step, input.job.is_sampled,
                       slow_pace, usual_pace, growth}};
}

std::optional<Proposal> slowdown_in(const Input& input, const TimeTable& table, Steps baseline) {
  const std::vector<double> all = to_vector(baseline, &Row::time_on_idle_host);
  const std::vector<double> all_smooth = smoothed(all);
  const Times times = all;
  const Times smooth = all_smooth;
  // A gradual rise splits near its middle, so split the earlier steps again until they are flat.
  size_t onset = times.size();
  while (const auto earlier = rise_in(times.first(onset), smooth.first(onset))) onset = *earlier;
  if (onset == times.size()) return std::nullopt;

  // The rise may have begun within the first steps, where no split may lie.
  const double halfway = (median(times.first(onset)) + median(times.subspan(onset))) / 2;
  while (onset > min_stretch / 2 && times[onset - 1] > halfway) --onset;

  const size_t last = std::max(min_stretch / 2, std::min(times.size() / 10, times.size() - onset));
  const Steps fast = baseline.first(onset);
  const Steps slow = baseline.subspan(onset);
  const double before = median(times.first(onset));
  const double after = median(times.subspan(onset));
  const double now = median(times.last(last));
  if (now < (before + after) / 2 || is_by_design(fast, slow, after / before)) return std::nullopt;
  const double fast_pace = measured_pace(fast);
  const double rise = std::min(after - before, measured_pace(slow) - fast_pace);
  if (rise <= min_cost * before || keeps_recovering(baseline, slow.size(), fast_pace + rise / 2) ||
      is_queue_running_dry(input, table, fast, slow, rise))
    return std::nullopt;

  const auto [ranks, growth] = what_grew(input.job, fast, baseline.last(last));
  const int64_t since = slow.front().step->step;
  const double lost =
      rise * static_cast<double>(slow.size()) / static_cast<double>(table.rows.size());
  const bool host_sets_pace =
      !input.job.uses_gpu || std::ranges::any_of(table.ranks, [&](const TableRank& rank) {
        return 2 * rank.mean.total(Part::host_code) >= lost;
      });
  const bool is_backward_alone =
      growth && growth->part == decltype(growth->part)(Phase::backward) &&
      usual_of(fast, [](const StepRecord& record) { return record.phases[Phase::forward]; }) > 0 &&
      10 * growth_of(Phase::forward, fast, slow) < growth_of(Phase::backward, fast, slow);
  return Proposal{back_to_pace(usual_cells(table.ranks.size(), fast), slow, smooth.subspan(onset),
                               after - rise),
                  {ranks, 0,
                   Slowdown{{since, slow.back().step->step, input.job.is_sampled,
                             measured_pace(baseline.last(last)), fast_pace, growth},
                            began_with_capture(input.run, fast.back().step->step, since),
                            is_backward_alone},
                   host_sets_pace ? places_of_excess(input.stacks, stacks_of(input, slow, after),
                                                     stacks_of(input, fast, before), 1)
                                  : Places()},
                  input.min_difference()};
}

}  // namespace

std::optional<PastSlowdown> past_slowdown(const Input& input, const TimeTable& table) {
  std::optional<PastSlowdown> worst;
  for (const Steps baseline : baselines_of(table)) {
    if (baseline.size() < 2 * min_stretch) continue;
    const std::optional<PastSlowdown> spell = spell_in(input, table, baseline);
    if (spell && (!worst || spell->cost > worst->cost)) worst = spell;
  }
  return worst;
}

/// The costliest, if several baselines have one.
std::optional<Proposal> slowdown(const Input& input, const TimeTable& table) {
  std::optional<Proposal> worst;
  double most = 0;
  for (const Steps baseline : baselines_of(table)) {
    if (baseline.size() < 2 * min_stretch) continue;
    std::optional<Proposal> found = slowdown_in(input, table, baseline);
    if (const double cost = found ? table.replay(found->change).total : 0; cost > most)
      std::tie(worst, most) = std::pair(std::move(found), cost);
  }
  return worst;
}

}  // namespace profrun::analysis::rules
