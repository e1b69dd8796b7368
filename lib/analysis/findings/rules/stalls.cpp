#include <cmath>
#include <numeric>

#include "analysis/findings/period.hpp"
#include "analysis/findings/steady_samples.hpp"

namespace profrun::analysis::rules {
namespace {

/// A phase that is a stall, or none for the time without a CPU.
using StallKind = std::optional<Phase>;

/// The mean over the job's steps, of which the rank may have run fewer.
double stall_time(StallKind kind, const RankProfile& rank, const JobProfile& job) {
  return (kind ? rank.phases[*kind] : rank.contended) * static_cast<double>(rank.steps) /
         static_cast<double>(job.steady_steps);
}

double stall_time(StallKind kind, const StepRecord& record) {
  if (!kind && record.during_reporting) return 0;
  return std::min<double>(kind ? record.phases[*kind] : record.queued, record.busy());
}

double busy_without_stalls(const StepRecord& record) {
  const double stalls = record.phases.sum<PhaseKind::stall>() + stall_time(std::nullopt, record);
  return std::max(record.busy() - stalls, 0.0);
}

double worst_stall_time(StallKind kind, const JobProfile& job) {
  double worst = 0;
  for (const RankProfile& rank : job.ranks) worst = std::max(worst, stall_time(kind, rank, job));
  return worst;
}

/// `gain` says how much sooner a step would have ended without this kind of stall.
template <typename Gain>
double stall_cost(StallKind kind, const JobProfile& job, const Gain& gain) {
  double total = 0;
  for (const RankProfile& rank : job.ranks) total += stall_time(kind, rank, job);
  // The sample may miss rare stalls. So it only says what share of them held the job up, given that
  // some fall on the same step and some on a rank with time to spare; the amount is the exact one.
  double sampled = 0;
  double gained = 0;
  for (const JobStep& step : job.steps) {
    if (step.has_untimed_waits && step.records.size() > 1) continue;
    for (const StepRecord& record : step.records) sampled += stall_time(kind, record);
    gained += gain(step);
  }
  const double lost =
      job.is_coupled && sampled > 0 ? total * gained / sampled : worst_stall_time(kind, job);
  return job.step_time > 0 ? std::min(lost / job.step_time, 1.0) : 0;
}

double cost_if_fixed_first(StallKind kind, const JobProfile& job) {
  return stall_cost(kind, job, [&](const JobStep& step) {
    return step.gain([&](const StepRecord& each) { return each.busy() - stall_time(kind, each); });
  });
}

double cost_if_fixed_last(StallKind kind, const JobProfile& job) {
  return stall_cost(kind, job, [&](const JobStep& step) {
    return step.gain(busy_without_stalls) - step.gain([&](const StepRecord& each) {
      return std::min(busy_without_stalls(each) + stall_time(kind, each), each.busy());
    });
  });
}

/// A rank waits for its loader's workers in one line, whatever keeps them busy. So theirs come
/// first.
Places places_of_stall(const Input& input, const std::vector<int>& ranks, Phase phase,
                       double cost) {
  StackTimes times = samples_of(input, ranks, [&](const SampleKey& key) {
    const StackTraits::Stack& stack = input.stacks[key.stack];
    return phase == Phase::data && is_steady(key, stats::Role::worker) &&
           stack.has(loader_worker) && (stack.user != 0 || !stack.has(awaiting_messages));
  });
  if (times.seconds.empty()) {
    times = samples_of(input, ranks,
                       [&](const SampleKey& key) { return is_steady(key) && key.phase == phase; });
  }
  return places_of(input.stacks, times, cost);
}

Match stall_match(StallKind kind, const Input& input, double cost, bool overlaps) {
  const JobProfile& job = input.job;
  Stall stall{.phase = kind,
              .step_time = job.step_time,
              .overlaps_other_stalls = overlaps,
              .steps = job.steps.size(),
              .is_sampled = job.is_sampled};
  const double worst = worst_stall_time(kind, job);
  std::vector<int> ranks;
  for (const RankProfile& rank : job.ranks) {
    if (stall_time(kind, rank, job) < worst / 2) continue;
    ranks.push_back(rank.rank);
    stall.time += stall_time(kind, rank, job);
  }
  stall.time /= static_cast<double>(ranks.size());
  stall.others_wait = job.is_coupled && ranks.size() < job.ranks.size();
  for (const JobStep& step : job.steps) {
    double longest = 0;
    for (const StepRecord& each : step.records) longest = std::max(longest, stall_time(kind, each));
    if (longest < min_cost * step.time()) continue;
    ++stall.stalled_steps;
    stall.time_when_stalled += longest;
  }
  stall.time_when_stalled /= std::max(static_cast<double>(stall.stalled_steps), 1.0);
  stall.period = period_of(
      job, [&](const StepRecord& each) { return stall_time(kind, each); }, stall.time / 2);
  const stats::Rank& first = input.run.ranks.at(ranks.front());
  stall.facts = first.facts;
  stall.limits = first.limits;
  if (const auto& quota = first.limits.cpu_quota; quota && stall.facts.cores)
    stall.facts.cores = std::min(*stall.facts.cores, std::ceil(quota->cores));
  stall.ranks_on_host = std::ranges::count(input.run.ranks, first.host,
                                           [](const auto& rank) { return rank.second.host; });
  return {ranks, cost, stall, kind ? places_of_stall(input, ranks, *kind, cost) : Places()};
}

/// Python soon makes one full collection of all that the imports created. That is no pattern.
bool is_one_collection(const Match& match, const JobProfile& job) {
  const auto& stall = std::get<Stall>(match.evidence);
  if (stall.phase != Phase::gc) return false;
  double longest = 0;
  for (const RankProfile& rank : job.ranks) {
    for (const StepRecord& record : rank.slowest)
      longest = std::max<double>(longest, record.phases[Phase::gc]);
  }
  const double others = stall.time - longest / static_cast<double>(job.steady_steps);
  return others < min_cost * stall.step_time && others < stall.time / 2;
}

}  // namespace

/// The cost is how much sooner the last rank would have been ready on each step without the stall.
Matches stalls(const Input& input) {
  const JobProfile& job = input.job;
  if (!job.can_be_judged()) return {};
  constexpr auto& phases = stats::phases_of<PhaseKind::stall>;
  std::array<StallKind, phases.size() + 1> kinds;  // The last is the time without a CPU.
  std::ranges::copy(phases, kinds.begin());
  std::array<double, kinds.size()> first{};
  std::array<double, kinds.size()> last{};
  for (size_t i = 0; i < kinds.size(); ++i) {
    first[i] = cost_if_fixed_first(kinds[i], job);
    last[i] = cost_if_fixed_last(kinds[i], job);
  }
  // Stalls on different ranks at the same time: no fix gains much alone, so they share the cost.
  const bool overlap = std::reduce(first.begin(), first.end()) < std::ranges::max(last) / 2;
  Matches matches;
  for (size_t i = 0; i < kinds.size(); ++i) {
    const double cost = overlap ? (first[i] + last[i]) / 2 : first[i];
    if (cost < min_cost) continue;
    const Match match = stall_match(kinds[i], input, cost, overlap);
    if (!is_one_collection(match, job)) matches.push_back(match);
  }
  return matches;
}

double contention_cost(const JobProfile& job) { return cost_if_fixed_first(std::nullopt, job); }

}  // namespace profrun::analysis::rules
