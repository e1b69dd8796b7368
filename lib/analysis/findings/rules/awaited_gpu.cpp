#include "analysis/findings/gpu_use.hpp"

namespace profrun::analysis::rules {

/// Only a trace shows the waits that the agent misses: the rank that the others wait for is the one
/// with the least exposed communication.
Matches awaited_gpu(const Input& input) {
  std::vector<GpuUse> uses = gpu_uses(input);
  std::erase_if(uses, [](const GpuUse& use) { return !use.communicates || !use.rank; });
  const auto is_uneven = [](const Match& each) {
    return each.is<Straggler>() || each.is<Imbalance>();
  };
  if (uses.size() < 2 || std::ranges::any_of(input.earlier, is_uneven)) return {};
  for (GpuUse& use : uses) use.exposed_cost = std::max(use.exposed_cost, 0.0);
  const GpuUse least = std::ranges::min(uses, {}, &GpuUse::exposed_cost);
  double cost = 0;
  for (const GpuUse& use : uses)
    cost += (use.exposed_cost - least.exposed_cost) / static_cast<double>(uses.size());
  if (cost < min_cost) return {};
  std::vector<int> ranks;
  for (const GpuUse& use : uses) {
    if (use.exposed_cost < least.exposed_cost + cost / 2) ranks.push_back(use.rank.value_or(0));
  }
  std::ranges::sort(ranks);
  const GpuUse most = std::ranges::max(uses, {}, &GpuUse::exposed_cost);
  return {{ranks, cost, AwaitedGpu{most.part(most.exposed), least.part(least.exposed)}}};
}

}  // namespace profrun::analysis::rules
