#include "analysis/findings/balance.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "analysis/findings/parts.hpp"
#include "analysis/statistics.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

constexpr size_t fewest_steps = 5;

/// One step on which ranks can be compared.
struct StepSpread {
  const JobStep* step;
  const Turn* slowest;
  double mean_work;
  /// Below 1 for the quarter of the steps with the widest gaps, so that no hiccup picks the
  /// culprit.
  double weight = 1;

  [[nodiscard]] double gap() const { return slowest->work() - mean_work; }
};

/// Whether the slowest rank was seen to hold the others up: they waited, or finished sooner. If
/// not, its extra work may be waiting that was missed, for a rank that loads or saves.
bool holds_others_up(const StepSpread& contest) {
  double busy = 0;
  for (const Turn& turn : contest.step->turns) busy += turn.busy();
  const double mean_busy = busy / static_cast<double>(contest.step->turns.size());
  return contest.slowest->busy() - mean_busy >= contest.gap() / 2;
}

std::vector<StepSpread> contests_in(const JobProfile& job) {
  std::vector<StepSpread> contests;
  for (const JobStep& step : job.steps) {
    if (step.turns.size() < 2 || step.device_times_lag || step.has_untimed_waits) continue;
    double work = 0;
    for (const Turn& turn : step.turns) work += turn.work();
    contests.push_back({&step, &*std::ranges::max_element(step.turns, {}, &Turn::work),
                        work / static_cast<double>(step.turns.size())});
    StepSpread& contest = contests.back();
    if (job.may_miss_waits && !holds_others_up(contest))
      contest.mean_work = contest.slowest->work();
  }
  std::vector<double> gaps;
  std::ranges::transform(contests, std::back_inserter(gaps), &StepSpread::gap);
  const double cap = gaps.empty() ? 0 : quantile(gaps, 0.75);
  for (StepSpread& contest : contests) {
    if (contest.gap() > std::max(cap, 0.0)) contest.weight = cap / contest.gap();
  }
  return contests;
}

struct Loss {
  double cost;
  /// With no step counted for more than the upper quartile: a few hiccups are not a pattern.
  double recurring;
};

Loss loss_from(const std::vector<double>& gaps, const std::vector<StepSpread>& contests) {
  const double cap = quantile(gaps, 0.75);
  double time = 0;
  double capped_time = 0;
  double capped = 0;
  for (size_t i = 0; i < gaps.size(); ++i) {
    time += contests[i].step->time();
    capped += std::min(gaps[i], cap);
    capped_time += contests[i].step->time() - std::max(gaps[i] - cap, 0.0);
  }
  if (capped_time <= 0) return {};
  return {std::accumulate(gaps.begin(), gaps.end(), 0.0) / time, capped / capped_time};
}

/// The ranks that stand out from the usual one by a good part of what the slowest does.
std::vector<bool> suspects(const JobProfile& job, const std::vector<StepSpread>& contests) {
  std::vector<double> excess(job.ranks.size());
  for (const StepSpread& contest : contests) {
    for (const Turn& turn : contest.step->turns) {
      excess[turn.rank] += contest.weight * (turn.work() - contest.mean_work);
    }
  }
  const double usual = std::min(median(excess), 0.0);
  const double bar = usual + 0.4 * (std::ranges::max(excess) - usual);
  std::vector<bool> slow;
  slow.reserve(excess.size());
  for (const double each : excess) slow.push_back(each > std::max(bar, 0.0));
  return slow;
}

std::string straggler_advice(const stats::Run& run, const std::vector<int>& ranks,
                             const std::string& part) {
  std::set<std::string> hosts;
  for (const int rank : ranks) hosts.insert(run.ranks.at(rank).host);
  const bool has_other_hosts = std::ranges::any_of(
      run.ranks, [&](const auto& rank) { return !hosts.contains(rank.second.host); });
  const bool is_throttled = std::ranges::all_of(ranks, [&](int rank) {
    const stats::DeviceStats& device = run.ranks.at(rank).device;
    return device.clock_lost > least_cost * static_cast<double>(device.timed_readings);
  });
  if (is_throttled) return "The GPU there is throttled: start with its cooling and power limit.";
  if (ranks.size() == 1) {
    return fmt::format(
        "Capture it beside a fast rank (--ranks {},{}) and compare the operators in {}: more or "
        "larger ones mean uneven work, and the same ones slower mean {}.",
        ranks.front(),
        std::ranges::find_if(run.ranks,
                             [&](const auto& rank) { return rank.first != ranks.front(); })
            ->first,
        part,
        has_other_hosts ? "a faulty device or host (" + *hosts.begin() + ")" : "a slow device");
  }
  return fmt::format(
      "If they form a pipeline stage, give it fewer layers; otherwise run without {}.",
      has_other_hosts && hosts.size() == 1 ? "their host, " + *hosts.begin() : "their devices");
}

std::optional<Finding> straggler(const stats::Run& run, const JobProfile& job,
                                 const std::vector<StepSpread>& contests) {
  const std::vector<bool> slow = suspects(job, contests);
  std::vector<double> gaps;
  double lost_to_them = 0;
  double lost = 0;
  size_t led = 0;
  for (const StepSpread& contest : contests) {
    double theirs = contest.mean_work;
    for (const Turn& turn : contest.step->turns) {
      if (slow[turn.rank]) theirs = std::max(theirs, turn.work());
    }
    gaps.push_back(theirs - contest.mean_work);
    lost += contest.weight * contest.gap();
    if (!slow[contest.slowest->rank] || contest.gap() <= 0) continue;
    lost_to_them += contest.weight * contest.gap();
    ++led;
  }
  std::vector<size_t> them;
  std::vector<size_t> others;
  for (size_t rank = 0; rank < slow.size(); ++rank) (slow[rank] ? them : others).push_back(rank);
  // Halfway between what chance would give them, and all of it.
  const double chance = static_cast<double>(them.size()) / static_cast<double>(slow.size());
  const Loss loss = loss_from(gaps, contests);
  if (them.empty() || others.empty() || loss.recurring < job.least_difference() ||
      lost_to_them < lost * (1 + chance) / 2) {
    return std::nullopt;
  }

  const std::vector<int> ranks = job.numbers(them);
  const bool one = ranks.size() == 1;
  const Difference part = largest_difference(job, them, others);
  const std::optional<Difference> range = range_behind(part, job, them, others);
  return Finding{
      Cause::straggler, ranks, loss.cost,
      fmt::format(
          "{} {}, costing {} of the run: {} {} takes {} a step, against {} elsewhere{}, and {} "
          "slowest on {} of the steps",
          ranks_text(ranks), one ? "is a straggler" : "are stragglers", percent_text(loss.cost),
          one ? "its" : "their", part.name, duration_text(part.here), duration_text(part.elsewhere),
          range ? fmt::format(" (the range {}: {} against {})", range->name,
                              duration_text(range->here), duration_text(range->elsewhere))
                : "",
          one ? "it is" : "they are",
          percent_text(static_cast<double>(led) / static_cast<double>(contests.size()))),
      straggler_advice(run, ranks, part.name)};
}

std::optional<Finding> imbalance(const JobProfile& job, const std::vector<StepSpread>& contests) {
  std::vector<double> gaps;
  std::map<size_t, size_t> leads;
  Parts slowest;
  Parts usual;
  const auto count = static_cast<double>(contests.size());
  for (const StepSpread& contest : contests) {
    gaps.push_back(contest.gap());
    ++leads[contest.slowest->rank];
    slowest.add(*contest.slowest, 1 / count);
    const auto turns = static_cast<double>(contest.step->turns.size());
    for (const Turn& turn : contest.step->turns) usual.add(turn, 1 / count / turns);
  }
  const Loss loss = loss_from(gaps, contests);
  // Any jitter has a slowest rank, so the cost has to hold up against its own standard error.
  const double doubt = 2 * std::sqrt(variance(gaps) / count) / std::max(mean(gaps), 1e-12);
  if (!job.is_coupled || leads.size() < 2 ||
      loss.recurring * (1 - std::min(doubt, 0.5)) < job.least_difference()) {
    return std::nullopt;
  }

  std::vector<size_t> leaders;
  size_t most = 0;
  for (const auto& [rank, steps] : leads) {
    leaders.push_back(rank);
    most = std::max(most, steps);
  }
  const Difference part = largest_difference(slowest, usual, Among::work);
  return Finding{
      Cause::imbalance, job.numbers(leaders), loss.cost,
      fmt::format(
          "the ranks' work is uneven, costing {} of the run: the slowest rank's {} takes {}, "
          "against a mean of {}, and no rank is the slowest on over {} of the steps",
          percent_text(loss.cost), part.name, duration_text(part.here),
          duration_text(part.elsewhere), percent_text(static_cast<double>(most) / count)),
      "Give the ranks batches of equal cost, by packing sequences or grouping samples by length."};
}

}  // namespace

std::optional<Finding> uneven_work(const stats::Run& run, const JobProfile& job) {
  const std::vector<StepSpread> contests = contests_in(job);
  if (contests.size() < fewest_steps) return std::nullopt;
  if (auto finding = straggler(run, job, contests)) return finding;
  return imbalance(job, contests);
}

}  // namespace profrun::analysis
