#include "analysis/findings/gpu_use.hpp"

namespace profrun::analysis::rules {

/// The cost is that of the worst rank.
Matches gpu_idle(const Input& input) {
  const std::vector<GpuUse> uses = gpu_uses(input);
  const auto worst = std::ranges::max_element(uses, {}, &GpuUse::idle_cost);
  if (worst == uses.end() || worst->idle_cost < min_cost) return {};
  GpuIdle evidence{.idle = worst->part(worst->span - worst->busy),
                   .may_be_overhead = worst->may_be_overhead};
  if (const Gap* gap = worst->longest_gap) {
    evidence.longest_gap = *gap;
    evidence.has_long_gaps = Seconds(gap->duration).count() > evidence.idle.time / 20;
  }
  return {{costly_ranks(uses, &GpuUse::idle_cost), worst->idle_cost, evidence}};
}

}  // namespace profrun::analysis::rules
