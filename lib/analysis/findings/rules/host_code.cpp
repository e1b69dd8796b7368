#include <cmath>

#include "analysis/findings/rules.hpp"
#include "analysis/findings/table/steady_samples.hpp"

namespace profrun::analysis::rules {
namespace {

/// A part that was measured by sampling, on the ranks that have much of it.
struct SampledPart {
  SampledPart(const TimeTable& table, Part of)
      : part(of), group(table.ranks_with(of)), ranks(numbers_of(group)) {
    if (group.empty()) return;
    double samples = 0;
    for (const TableRank* rank : group) {
      if (rank->stacks.contains(part)) stacks.add(rank->stacks.at(part));
      samples += rank->samples;
    }
    time = mean_of(group, part);
    const double share = std::min(time / table.step_time, 1.0);
    error = std::sqrt(share * (1 - share) / samples);
  }

  /// One or two slow steps are no pattern, and the cost must hold by two standard errors.
  [[nodiscard]] std::optional<Proposal> proposal(const Input& input,
                                                 const decltype(Match::evidence)& evidence) const {
    if (group.empty()) return std::nullopt;
    return Proposal{shrink(part),
                    {ranks, 0, evidence, places_of(input.stacks, stacks, 1)},
                    min_cost + 2 * error,
                    min_stalls - 1};
  }

  Part part;
  RankGroup group;
  std::vector<int> ranks;
  StackTimes stacks;
  double time = 0;
  double error = 0;
};

std::optional<Proposal> without_python(const Input& input, const TimeTable& table, Part part) {
  SampledPart found(table, part);
  if (found.group.empty()) return std::nullopt;
  double in_frameworks = 0;
  for (const auto& [id, share] : found.stacks.seconds) {
    const StackTraits::Stack& stack = input.stacks[id];
    const bool is_overhead = stack.calls(framework) && !stack.calls(serializing);
    in_frameworks += !stack.has(module_call) && is_overhead ? share : 0;
  }
  const auto seconds_with = [&](stats::Gil gil) {
    return samples_of(input, found.ranks,
                      [&](const SampleKey& key) {
                        return is_work(key) && key.gil == gil &&
                               found.stacks.seconds.contains(key.stack);
                      })
        .total.seconds;
  };
  const HostCode code{
      .time = found.time,
      .step_time = input.job.step_time,
      .makes_batches = part == Part::making_batches,
      .awaits_queue = 2 * share_with(input, found.stacks, awaiting_messages) > 1,
      .holds_gil = 4 * seconds_with(stats::Gil::held) > seconds_with(stats::Gil::released),
      .is_tiny_operators = 2 * share_with(input, found.stacks, module_call) > 1,
      .is_framework = 2 * in_frameworks > found.stacks.total.seconds,
      .is_jax = input.run.ranks.at(found.ranks.front()).facts.runs_on_jax == 1,
      .is_on_gpu = input.job.uses_gpu,
      .others_wait = table.is_coupled && found.group.size() < table.ranks.size(),
      .period = period_of(table, &Cell::work, found.time / 2)};
  // The line that waits on a queue says less than the one that keeps it empty.
  if (code.makes_batches && code.awaits_queue) {
    StackTimes producers = helpers_at_work(input, found.ranks, stats::Role::worker);
    producers.add(helpers_at_work(input, found.ranks, stats::Role::thread));
    if (!producers.seconds.empty()) found.stacks = producers;
  }
  return found.proposal(input, code);
}

}  // namespace

std::optional<Proposal> host_code(const Input& input, const TimeTable& table) {
  return without_python(input, table, Part::host_code);
}

std::optional<Proposal> making_batches_by_hand(const Input& input, const TimeTable& table) {
  return without_python(input, table, Part::making_batches);
}

/// The place is that of the thread that holds the GIL.
std::optional<Proposal> gil(const Input& input, const TimeTable& table) {
  SampledPart found(table, Part::gil);
  found.stacks = samples_of(input, found.ranks, [](const SampleKey& key) {
    return is_steady(key, stats::Role::gil_holder);
  });
  return found.proposal(input, GilWait{found.time, input.job.step_time});
}

/// Its checks of the gradients cannot be told from the backward pass, so the cost is a lower bound.
std::optional<Proposal> debug_mode(const Input& input, const TimeTable& table) {
  const SampledPart found(table, Part::anomaly_detection);
  return found.proposal(input, AnomalyDetection{found.time, input.job.step_time});
}

}  // namespace profrun::analysis::rules
