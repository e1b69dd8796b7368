#include <numeric>

#include "analysis/findings/wall_share.hpp"
#include "analysis/to_vector.hpp"

namespace profrun::analysis::rules {

/// The cost is the program's own set-up, and what each other part takes beyond the usual.
Matches start_up(const Input& input) {
  if (!can_judge_wall_time(input)) return {};
  auto excess = input.time.start_up;
  for (double& part : excess) part = std::max(part - usual_start_up_seconds, 0.0);
  excess[StartUpPart::own_code] = input.time.start_up[StartUpPart::own_code];
  const StartUp found{share_of(input, std::reduce(excess.begin(), excess.end())),
                      static_cast<StartUpPart>(std::ranges::max_element(excess) - excess.begin()),
                      input.time.parts[TimeUse::startup], input.time.parts[TimeUse::shutdown]};
  const double cost = found.time / found.wall;
  // Any of the program's lines may be the one that creates the CUDA context.
  if (cost < min_wall_share || found.time < (input.job.uses_gpu ? 3 : 1) * min_wall_seconds)
    return {};
  const auto is_costly = [&](const SampleKey& key) {
    const StackTraits::Stack& stack = input.stacks[key.stack];
    return key.role == stats::Role::main && key.part == stats::RunPart::startup &&
           !stack.has(compiling) && excess[start_up_part_of(stack)] > 0;
  };
  const std::vector<int> ranks = to_vector(input.job.ranks, &RankProfile::rank);
  return {{ranks, cost, found, places_of(input.stacks, samples_of(input, ranks, is_costly), cost)}};
}

}  // namespace profrun::analysis::rules
