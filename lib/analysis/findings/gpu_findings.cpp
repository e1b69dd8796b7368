#include "analysis/findings/gpu_findings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

/// The sums over one rank's captures, in seconds.
struct Use {
  std::optional<int> rank;
  double span = 0;
  double busy = 0;
  double exposed = 0;
  double undisturbed = 0;
  const Gap* longest_gap = nullptr;
  double idle_cost = 0;
  double exposed_cost = 0;
  bool communicates = false;
  bool has_our_overhead = false;
  bool lacks_first_step = false;

  void add(const GpuCapture& capture) {
    const LaterSteps& later = capture.gpu->later;
    const GpuTotals& totals = later.steps > 0 ? later.totals : capture.gpu->totals;
    lacks_first_step = lacks_first_step || later.steps > 0;
    span += Seconds(totals.span).count();
    busy += Seconds(totals.busy).count();
    exposed += Seconds(totals.exposed_communication).count();
    undisturbed +=
        std::min<Seconds>(capture.undisturbed.value_or(totals.span), totals.span).count();
    communicates = communicates || totals.communication > Nanos{};
    has_our_overhead = has_our_overhead || (capture.is_ours && !capture.undisturbed);
    for (const Gap& gap : later.steps > 0 ? later.gaps : capture.gpu->gaps) {
      if (longest_gap == nullptr || gap.duration > longest_gap->duration) longest_gap = &gap;
    }
  }
};

/// A GPU idles while its own host stalls, and sits in a collective while another rank is late.
void discount(Use& use, const Findings& known) {
  for (const Finding& finding : known) {
    const bool is_own = use.rank && std::ranges::count(finding.ranks, *use.rank) > 0;
    if (finding.cause == Cause::imbalance || (finding.cause == Cause::straggler && !is_own)) {
      // It waits for all of the difference, of which an even split saves half at least.
      use.exposed_cost -= (finding.cause == Cause::straggler ? 2 : 1) * finding.cost;
    } else if (finding.cause != Cause::straggler) {
      (is_own ? use.idle_cost : use.exposed_cost) -= finding.cost;
    }
  }
}

std::vector<Use> uses_of(const std::vector<GpuCapture>& captures, const Findings& known) {
  std::vector<Use> uses;
  for (const GpuCapture& capture : captures) {
    if (capture.gpu->totals.span <= Nanos{}) continue;
    if (capture.has_peers && capture.gpu->later.steps == 0) continue;
    const auto same = std::ranges::find(uses, capture.rank, &Use::rank);
    (capture.rank && same != uses.end() ? *same : uses.emplace_back(Use{capture.rank}))
        .add(capture);
  }
  for (Use& use : uses) {
    // A capture slows the host down, and the idle time that this adds is our own doing.
    const double whole = std::max(use.undisturbed, use.busy);
    if (whole <= 0) continue;
    use.idle_cost = 1 - use.busy / whole;
    use.exposed_cost = use.exposed / whole;
    discount(use, known);
  }
  return uses;
}

std::vector<int> ranks_over(const std::vector<Use>& uses, double Use::* cost) {
  std::vector<int> ranks;
  for (const Use& use : uses) {
    if (use.rank && use.*cost >= least_cost) ranks.push_back(*use.rank);
  }
  std::ranges::sort(ranks);
  return ranks;
}

std::string where(const Use& use) { return use.rank ? fmt::format(" on rank {}", *use.rank) : ""; }

/// The evidence for a cost, which may be more or less than the share of the window.
std::string part_text(const Use& use, double part, double cost) {
  std::string text =
      fmt::format("{} of the {} captured{}{}", duration_text(part), duration_text(use.span),
                  use.lacks_first_step ? " after the first step" : "", where(use));
  if (std::abs(part / use.span - cost) < 0.02) return text;
  return fmt::format("{} ({}, before allowing for the capture's overhead and for other causes)",
                     text, percent_text(part / use.span));
}

/// Waiting inside the passes is seen only here: the rank that the others wait for waits least.
std::optional<Finding> awaited_rank(std::vector<Use> uses, const Findings& known) {
  std::erase_if(uses, [](const Use& use) { return !use.communicates || !use.rank; });
  const auto is_uneven = [](const Finding& finding) {
    return finding.cause == Cause::straggler || finding.cause == Cause::imbalance;
  };
  if (uses.size() < 2 || std::ranges::any_of(known, is_uneven)) return std::nullopt;
  for (Use& use : uses) use.exposed_cost = std::max(use.exposed_cost, 0.0);
  const Use least = std::ranges::min(uses, {}, &Use::exposed_cost);
  double cost = 0;
  for (const Use& use : uses)
    cost += (use.exposed_cost - least.exposed_cost) / static_cast<double>(uses.size());
  if (cost < least_cost) return std::nullopt;
  std::vector<int> ranks;
  for (const Use& use : uses) {
    if (use.exposed_cost < least.exposed_cost + cost / 2) ranks.push_back(use.rank.value_or(0));
  }
  std::ranges::sort(ranks);
  const Use most = std::ranges::max(uses, {}, &Use::exposed_cost);
  return Finding{Cause::straggler, ranks, cost,
                 fmt::format("the other GPUs wait for {}, costing {} of the run: communication "
                             "with no compute beside it took {}{}, and {}{}",
                             ranks_text(ranks), percent_text(cost), duration_text(most.exposed),
                             where(most), duration_text(least.exposed), where(least)),
                 "Compare the kernels and the idle gaps there with those of a rank that waits."};
}

std::optional<Finding> exposed_communication(std::vector<Use> uses) {
  std::erase_if(uses, [](const Use& use) { return !use.communicates; });
  if (uses.empty()) return std::nullopt;
  // What the others have beyond the least is their waiting for that rank.
  const Use least = std::ranges::min(uses, {}, &Use::exposed_cost);
  if (least.exposed_cost < least_cost) return std::nullopt;
  return Finding{
      Cause::exposed_communication, ranks_over(uses, &Use::exposed_cost), least.exposed_cost,
      fmt::format("communication that no compute hides costs {} of the run: {}{}",
                  percent_text(least.exposed_cost),
                  part_text(least, least.exposed, least.exposed_cost),
                  uses.size() > 1 ? ", and at least that share on the others" : ""),
      "Overlap it with compute (DDP's bucket_cap_mb, FSDP's prefetching, Megatron's --overlap "
      "options), or synchronize less often by accumulating gradients under no_sync()."};
}

std::optional<Finding> gpu_idle(const std::vector<Use>& uses) {
  if (uses.empty()) return std::nullopt;
  const Use worst = std::ranges::max(uses, {}, &Use::idle_cost);
  if (worst.idle_cost < least_cost) return std::nullopt;
  std::string message = fmt::format("an idle GPU costs {} of the run: it had no work for {}",
                                    percent_text(worst.idle_cost),
                                    part_text(worst, worst.span - worst.busy, worst.idle_cost));
  const Gap* gap = worst.longest_gap;
  if (gap != nullptr) {
    message += "; the longest gap is " + duration_text(gap->duration);
    if (!gap->host.empty()) message += " (the host: " + name_text(gap->host) + ")";
  }
  if (worst.has_our_overhead)
    message += "; with no steady step to compare, the capture's own part in this is unknown";
  const bool few_gaps =
      gap != nullptr && Seconds(gap->duration).count() > (worst.span - worst.busy) / 20;
  return Finding{
      Cause::gpu_idle, ranks_over(uses, &Use::idle_cost), worst.idle_cost, std::move(message),
      few_gaps ? "Take the host's work in the longest idle gaps out of the step, and with it calls "
                 "such as .item() and .cpu() that wait for the GPU."
               : "The gaps are many and short, so launch fewer, larger kernels: raise the batch "
                 "size, or use torch.compile or CUDA graphs."};
}

}  // namespace

Findings gpu_findings(const std::vector<GpuCapture>& captures, const Findings& known) {
  const std::vector<Use> uses = uses_of(captures, known);
  Findings findings;
  for (const auto& finding :
       {awaited_rank(uses, known), exposed_communication(uses), gpu_idle(uses)}) {
    if (finding) findings.push_back(*finding);
  }
  return findings;
}

}  // namespace profrun::analysis
