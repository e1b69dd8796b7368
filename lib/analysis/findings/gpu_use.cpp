#include "analysis/findings/gpu_use.hpp"

namespace profrun::analysis::rules {
namespace {

void add(GpuUse& use, const GpuCapture& capture) {
  const LaterSteps& later = capture.gpu->later;
  const GpuTotals& totals = later.steps > 0 ? later.totals : capture.gpu->totals;
  use.lacks_first_step |= later.steps > 0;
  use.span += Seconds(totals.span).count();
  use.busy += Seconds(totals.busy).count();
  use.exposed += Seconds(totals.exposed_communication).count();
  use.undisturbed +=
      std::min<Seconds>(capture.undisturbed.value_or(totals.span), totals.span).count();
  use.communicates |= totals.communication > Nanos{};
  use.may_be_overhead |= capture.is_ours && !capture.undisturbed;
  for (const Gap& gap : later.steps > 0 ? later.gaps : capture.gpu->gaps) {
    if (use.longest_gap == nullptr || gap.duration > use.longest_gap->duration)
      use.longest_gap = &gap;
  }
}

/// A GPU idles while its own host stalls, and sits in a collective while another rank is late.
void subtract_explained(GpuUse& use, const Match& match) {
  const bool is_own = use.rank && std::ranges::count(match.ranks, *use.rank) > 0;
  const bool is_hosts = match.is<Stall>() || match.is<HostCode>() || match.is<GilWait>() ||
                        match.is<AnomalyDetection>();
  if (is_hosts) (is_own ? use.idle_cost : use.exposed_cost) -= match.cost;
  if (match.is<Imbalance>()) use.exposed_cost -= match.cost;
  // The others wait for all of a straggler's excess, of which an even split saves half at least.
  if (match.is<Straggler>() && !is_own) use.exposed_cost -= 2 * match.cost;
}

}  // namespace

std::vector<GpuUse> gpu_uses(const Input& input) {
  std::vector<GpuUse> uses;
  for (const GpuCapture& capture : input.captures) {
    if (capture.gpu->totals.span <= Nanos{}) continue;
    if (capture.has_peers && capture.gpu->later.steps == 0) continue;
    const auto same = std::ranges::find(uses, capture.rank, &GpuUse::rank);
    add(capture.rank && same != uses.end() ? *same : uses.emplace_back(GpuUse{capture.rank}),
        capture);
  }
  for (GpuUse& use : uses) {
    // A capture slows the host down, and the idle time that this adds is our own doing.
    const double whole = std::max(use.undisturbed, use.busy);
    if (whole <= 0) continue;
    use.idle_cost = 1 - use.busy / whole;
    use.exposed_cost = use.exposed / whole;
    for (const Match& match : input.earlier) subtract_explained(use, match);
  }
  return uses;
}

std::vector<int> costly_ranks(const std::vector<GpuUse>& uses, double GpuUse::* cost) {
  std::vector<int> ranks;
  for (const GpuUse& use : uses) {
    if (use.rank && use.*cost >= min_cost) ranks.push_back(*use.rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

}  // namespace profrun::analysis::rules
