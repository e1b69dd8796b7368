#include <cmath>

#include "analysis/findings/rules.hpp"
#include "analysis/findings/table/steady_samples.hpp"

namespace profrun::analysis::rules {
namespace {

void count_stalled_steps(Stall& stall, const TimeTable& table, Part part) {
  for (const Row& row : table.rows) {
    stall.has_epochs |= row.step->ranks.front().record->begins_epoch;
    double longest = 0;
    for (const Cell& cell : row.cells) longest = std::max(longest, cell[part]);
    if (longest < min_cost * row.step->time) continue;
    ++stall.stalled_steps;
    stall.time_when_stalled += longest;
  }
  stall.time_when_stalled /= std::max(static_cast<double>(stall.stalled_steps), 1.0);
}

StackTimes samples_in(const Input& input, const std::vector<int>& ranks,
                      std::optional<Phase> phase) {
  return samples_of(input, ranks, [&](const SampleKey& key) {
    return phase && is_steady(key) && key.phase == phase;
  });
}

/// `at_work` is the sampled time in which the ranks' other processes worked.
void describe_helpers(Stall& stall, const Input& input, const std::vector<int>& ranks,
                      const RankProfile& profile, double at_work) {
  const double all =
      samples_of(input, ranks, [&](const SampleKey& key) {
        const StackTraits::Stack& stack = input.stacks[key.stack];
        return is_steady(key, stats::Role::worker) && (stack.has(loader_worker) || stack.user != 0);
      }).total.seconds;
  const double steady = steady_weight(input, ranks).seconds;
  stall.helpers = stall.busy_helpers = stall.facts.loader_workers.value_or(0);
  if (all <= 0 || steady <= 0) return;
  stall.helpers = std::max(stall.helpers, std::round(all / steady));
  stall.busy_helpers = at_work / steady;
  stall.has_idle_workers =
      stall.facts.loader_workers > 0 && 3 * at_work < all &&
      stall.busy_helpers * profile.time < profile.phases[Phase::data] + profile.contended;
}

/// `phase` is none for the time without a CPU.
std::optional<Proposal> without_stall(const Input& input, const TimeTable& table, Part part,
                                      std::optional<Phase> phase) {
  const RankGroup group = table.ranks_with(part);
  if (group.empty()) return std::nullopt;
  const std::vector<int> ranks = numbers_of(group);
  const stats::Rank& first = input.run.ranks.at(ranks.front());
  const RankProfile& profile = *group.front()->profile;
  Stall stall{.phase = phase,
              .time = mean_of(group, part),
              .step_time = input.job.step_time,
              .others_wait = table.is_coupled && group.size() < table.ranks.size(),
              .steps = table.rows.size(),
              .is_sampled = input.job.is_sampled,
              .facts = first.facts,
              .limits = first.limits,
              .ranks_on_host = input.run.ranks_on(first.host),
              .has_peers = table.is_coupled};
  count_stalled_steps(stall, table, part);
  stall.period = period_of(table, [part](const Cell& cell) { return cell[part]; }, stall.time / 2);
  stall.is_asleep = !input.job.uses_gpu && 2 * (1 - profile.cpu_share) * profile.time > stall.time;
  stall.is_on_gpu = input.job.uses_gpu;
  stall.facts.cores = first.usable_cores();
  const StackTimes helpers = helpers_at_work(input, ranks, stats::Role::worker);
  const StackTimes loading = samples_in(input, ranks, Phase::data);
  describe_helpers(stall, input, ranks, profile, helpers.total.seconds);
  stall.starts_workers = stall.facts.loader_workers > 0 &&
                         profile.phases[Phase::data] >= min_cost * profile.time &&
                         2 * share_with(input, loading, starting_workers) > 1;
  // A rank waits for its workers in one line, whatever keeps them busy. So theirs come first.
  const bool is_due_to_helpers = phase ? phase == Phase::data && stall.facts.loader_workers != 0
                                       : stall.busy_helpers >= min_busy_helpers;
  const bool is_in_workers = is_due_to_helpers && !helpers.seconds.empty() &&
                             !stall.has_idle_workers && !stall.starts_workers;
  const StackTimes times = is_in_workers ? helpers : samples_in(input, ranks, phase);
  return Proposal{.change = shrink(part),
                  .match = {ranks, 0, stall, places_of(input.stacks, times, 1)},
                  // Python soon makes one full collection of all that the imports created.
                  .outliers = part == Part::gc ? 1U : 0U};
}

}  // namespace

std::optional<Proposal> loading(const Input& input, const TimeTable& table) {
  const RankGroup group = table.ranks_with(Part::data);
  const bool was_timed = !group.empty() && group.front()->profile != nullptr &&
                         group.front()->profile->phases[Phase::data] > 0;
  return was_timed ? without_stall(input, table, Part::data, Phase::data)
                   : without_captured_idling(table, Part::data);
}

std::optional<Proposal> collecting(const Input& input, const TimeTable& table) {
  return without_stall(input, table, Part::gc, Phase::gc);
}

std::optional<Proposal> saving(const Input& input, const TimeTable& table) {
  return without_stall(input, table, Part::checkpoint, Phase::checkpoint);
}

std::optional<Proposal> contention(const Input& input, const TimeTable& table) {
  return without_stall(input, table, Part::no_cpu, std::nullopt);
}

}  // namespace profrun::analysis::rules
