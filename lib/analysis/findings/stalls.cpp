#include "analysis/findings/stalls.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

struct Kind {
  Cause cause;
  std::optional<Phase> phase;  ///< None for the time without a CPU.
  const char* subject;
  const char* verb;
  const char* advice;

  /// For each of the job's steps, of which the rank may have run fewer.
  [[nodiscard]] double of(const RankProfile& rank, const JobProfile& job) const {
    return (phase ? rank.phases[*phase] : rank.contended) * static_cast<double>(rank.steps) /
           static_cast<double>(job.steady_steps);
  }
  [[nodiscard]] double of(const Turn& turn) const {
    return std::min<double>(phase                   ? turn.phases[*phase]
                            : turn.during_reporting ? 0
                                                    : turn.queued,
                            turn.busy());
  }
};

constexpr Kind contention = {
    Cause::contention, std::nullopt, "a busy host", "waiting for a CPU",
    "Stop other work on the host, or give the job more cores than it has busy threads: count the "
    "ranks, their OMP_NUM_THREADS and their loader workers."};

constexpr std::array<Kind, 4> kinds = {{
    {Cause::data, Phase::data, "loading data", "waiting for batches",
     "Load ahead in more workers (num_workers, with persistent_workers=True), and move decoding "
     "and augmentation out of the loop."},
    {Cause::gc, Phase::gc, "Python's garbage collection", "in the collector",
     "Call gc.freeze() once the model and data are set up, and collect rarely, on the same step on "
     "every rank."},
    {Cause::checkpoint, Phase::checkpoint, "checkpointing", "saving",
     "Save less often, or in the background with torch.distributed.checkpoint.async_save."},
    contention,
}};

double all_stalls(const Turn& turn) {
  double time = 0;
  for (const Kind& kind : kinds) time += kind.of(turn);
  return std::min(time, turn.busy());
}

/// `gain` says how much sooner a step would have ended without this kind.
template <typename Gain>
double cost_of(const Kind& kind, const JobProfile& job, const Gain& gain) {
  double all = 0;
  double worst = 0;
  for (const RankProfile& rank : job.ranks) {
    all += kind.of(rank, job);
    worst = std::max(worst, kind.of(rank, job));
  }
  // The sample may miss rare stalls. So it only says what share of them held the job up, given that
  // some fall on the same step and some on a rank with time to spare; the amount is the exact one.
  double sampled = 0;
  double gained = 0;
  for (const JobStep& step : job.steps) {
    if (step.has_untimed_waits && step.turns.size() > 1) continue;
    for (const Turn& turn : step.turns) sampled += kind.of(turn);
    gained += gain(step);
  }
  const double lost = job.is_coupled && sampled > 0 ? all * gained / sampled : worst;
  return job.step_time > 0 ? std::min(lost / job.step_time, 1.0) : 0;
}

double cost_alone(const Kind& kind, const JobProfile& job) {
  return cost_of(kind, job, [&](const JobStep& step) {
    return step.gain([&](const Turn& turn) { return turn.busy() - kind.of(turn); });
  });
}

double cost_once_the_others_are_fixed(const Kind& kind, const JobProfile& job) {
  return cost_of(kind, job, [&](const JobStep& step) {
    const auto without_all = [](const Turn& turn) { return turn.busy() - all_stalls(turn); };
    return step.gain(without_all) - step.gain([&](const Turn& turn) {
      return std::min(without_all(turn) + kind.of(turn), turn.busy());
    });
  });
}

/// "on 6 of 29 steps, 254 ms each time", for a stall that most steps do not have.
std::string rhythm(const Kind& kind, const JobProfile& job) {
  size_t steps = 0;
  double time = 0;
  for (const JobStep& step : job.steps) {
    double longest = 0;
    for (const Turn& turn : step.turns) longest = std::max(longest, kind.of(turn));
    if (longest < least_cost * step.time()) continue;
    ++steps;
    time += longest;
  }
  if (steps == 0 || 2 * steps > job.steps.size()) return "";
  return fmt::format("; {} of {} {}steps stall, for {} each", steps, job.steps.size(),
                     job.is_sampled ? "sampled " : "",
                     duration_text(time / static_cast<double>(steps)));
}

Finding describe(const Kind& kind, const JobProfile& job, double cost) {
  double worst = 0;
  for (const RankProfile& rank : job.ranks) worst = std::max(worst, kind.of(rank, job));
  std::vector<int> ranks;
  double time = 0;
  for (const RankProfile& rank : job.ranks) {
    if (kind.of(rank, job) < worst / 2) continue;
    ranks.push_back(rank.rank);
    time += kind.of(rank, job);
  }
  const bool others_wait = job.is_coupled && ranks.size() < job.ranks.size();
  return {kind.cause, ranks, cost,
          fmt::format("{} costs {} of the run: {} {} {} of a {} step {}{}{}", kind.subject,
                      percent_text(cost), ranks_text(ranks), ranks.size() == 1 ? "spends" : "spend",
                      duration_text(time / static_cast<double>(ranks.size())),
                      duration_text(job.step_time), kind.verb,
                      others_wait ? ", while the others wait" : "", rhythm(kind, job)),
          kind.advice};
}

}  // namespace

Findings stalls(const JobProfile& job) {
  Findings findings;
  std::array<double, kinds.size()> first{};
  std::array<double, kinds.size()> last{};
  for (size_t i = 0; i < kinds.size(); ++i) {
    first[i] = cost_alone(kinds[i], job);
    last[i] = cost_once_the_others_are_fixed(kinds[i], job);
  }
  // Stalls on different ranks at the same time: no fix gains much alone, so they share the cost.
  const bool hide_each_other = std::reduce(first.begin(), first.end()) < std::ranges::max(last) / 2;
  for (size_t i = 0; i < kinds.size(); ++i) {
    const double cost = hide_each_other ? (first[i] + last[i]) / 2 : first[i];
    if (cost < least_cost) continue;
    findings.push_back(describe(kinds[i], job, cost));
    if (hide_each_other)
      findings.back().message += "; other ranks stall meanwhile, so fix those too";
  }
  return findings;
}

double contention_cost(const JobProfile& job) { return cost_alone(contention, job); }

}  // namespace profrun::analysis
