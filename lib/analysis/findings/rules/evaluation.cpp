#include "analysis/findings/wall_share.hpp"

namespace profrun::analysis::rules {

/// The cost is all the time in evaluation, once that is much beside the time in training.
Matches evaluation(const Input& input) {
  if (!can_judge_wall_time(input)) return {};
  Evaluation found{share_of(input, input.time.parts[TimeUse::evaluation])};
  const std::vector<int> ranks = ranks_with_much(input.run, [](const stats::Rank& rank) {
    const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
    return (rank.clock.other_stages + rank.clock.final_evaluation +
            (fit != nullptr ? fit->evaluation : Seconds{}))
        .count();
  });
  found.count = input.run.ranks.at(ranks.front()).clock.evaluations;
  found.steps = input.job.steady_steps + 1;
  // Measured against training, so that a long start-up does not hide it.
  const bool is_often =
      found.count >= 2 && 3 * found.time >= found.training && 2 * found.time >= min_wall_seconds;
  const bool is_long = found.time >= std::max(found.training, min_wall_seconds);
  const double cost = found.time / found.wall;
  if (cost < min_cost || !(is_often || is_long)) return {};
  const StackTimes samples = samples_of(input, ranks, [](const SampleKey& key) {
    return key.role == stats::Role::main && key.part == stats::RunPart::evaluation;
  });
  found.others_wait = input.job.is_coupled && ranks.size() < input.run.ranks.size();
  found.starts_workers = 6 * share_with(input, samples, starting_workers) > 1;
  return {{ranks, cost, found, places_of(input.stacks, samples, cost)}};
}

}  // namespace profrun::analysis::rules
