#include "analysis/time_account.hpp"

#include <algorithm>
#include <numeric>

namespace profrun::analysis {
namespace {

using protocol::Seconds;
using protocol::Stage;
using Parts = decltype(TimeAccount::parts);

/// Steps are timed in their ranks, and placed by their arrival at the launcher, so the two differ
/// by this share of the wall time. A larger overcount is not scaled away.
constexpr double jitter = 0.002;

/// Moves as much of `most` as the first part has to the second.
void move(Parts& parts, TimeUse from, TimeUse to, double most) {
  const double moved = std::clamp(most, 0.0, parts[from]);
  parts[from] -= moved;
  parts[to] += moved;
}

std::optional<int> rank_with_most_steps(const stats::Run& run) {
  std::optional<int> best;
  int64_t most = -1;
  for (const auto& [number, rank] : run.ranks) {
    const stats::StageStats* fit = rank.stage(Stage::fit);
    const int64_t steps = fit != nullptr ? fit->steps : 0;
    if (rank.clock.first_begin && steps > most) std::tie(best, most) = std::pair(number, steps);
  }
  return best;
}

/// A rank's training steps, and what the first and the captured ones took beyond the usual.
struct Training {
  Training(const stats::Run& run, const stats::Rank& rank) {
    for (const stats::Window& window : rank.windows) capture += window.update.overhead.count();
    evaluation = rank.clock.other_stages.count();
    const stats::StageStats* fit = rank.stage(Stage::fit);
    if (fit == nullptr) return;
    const stats::StepTimes::Split times = fit->times.split(run.disturbances);
    // A GPU may have no time for a first step.
    const stats::Tally first =
        fit->host_times ? fit->host_times->split(run.disturbances).first : times.first;
    const stats::Tally& steady = times.steady.tally();
    usual_step = steady.count > 0 ? times.steady.percentile(50).count() : 0;
    const auto excess = [&](const stats::Tally& tally, double usual) {
      return std::max(tally.total.count() - usual * static_cast<double>(tally.count), 0.0);
    };
    const double captured = steady.count > 0 ? excess(times.capturing, steady.mean().count()) : 0;
    warm_up = steady.count > 0 ? excess(first, usual_step) : 0;
    capture += captured;
    steps = (steady.total + first.total + times.capturing.total).count() - warm_up - captured;
    evaluation += fit->evaluation.count();
    const std::string saving(name_of(protocol::Phase::checkpoint));
    if (const stats::Tally* on_gpu = fit->device_phases.find(saving)) {
      checkpoint = on_gpu->total.count();
    } else if (const stats::RangeStats* on_host = fit->ranges.find(saving)) {
      checkpoint = fit->host_times ? 0 : on_host->total.count();
    }
  }

  double steps = 0;  ///< With their checkpoints and compilations.
  double usual_step = 0;
  double warm_up = 0;
  double capture = 0;
  double evaluation = 0;
  double checkpoint = 0;
};

Parts parts_of(const stats::Run& run, const stats::Rank& rank, double wall) {
  const stats::WallClock& clock = rank.clock;
  const Training own(run, rank);
  Parts parts{};
  const auto restarts = static_cast<double>(clock.restarts);
  parts[TimeUse::steps] = own.steps;
  parts[TimeUse::startup] =
      clock.first_begin.value_or(Seconds{}).count() + own.warm_up / (1 + restarts);
  parts[TimeUse::restarts] = clock.restart_gaps.count() + own.warm_up * restarts / (1 + restarts);
  parts[TimeUse::shutdown] = std::max(wall - clock.last_end.value_or(Seconds{}).count(), 0.0);

  // While one rank saves, evaluates or captures, the others wait for it.
  double checkpoint = 0;
  double final_checkpoint = 0;
  double final_evaluation = 0;
  for (const auto& [number, each] : run.ranks) {
    const Training training(run, each);
    parts[TimeUse::evaluation] = std::max(parts[TimeUse::evaluation], training.evaluation);
    parts[TimeUse::capture] = std::max(parts[TimeUse::capture], training.capture);
    checkpoint = std::max(checkpoint, training.checkpoint);
    final_checkpoint =
        std::max(final_checkpoint,
                 each.facts.final_checkpoint_seconds.value_or(each.clock.final_checkpoint.count()));
    final_evaluation = std::max(final_evaluation, each.clock.final_evaluation.count());
  }
  const double peers_evaluation = parts[TimeUse::evaluation] - own.evaluation;
  move(parts, TimeUse::steps, TimeUse::checkpoint, checkpoint);
  move(parts, TimeUse::shutdown, TimeUse::checkpoint, final_checkpoint);
  move(parts, TimeUse::shutdown, TimeUse::evaluation, final_evaluation);

  const double first_compilations =
      (clock.compile_before_steps + clock.compile_in_first_steps).count();
  move(parts, TimeUse::startup, TimeUse::compile, first_compilations);
  move(parts, clock.restarts > 0 ? TimeUse::restarts : TimeUse::steps, TimeUse::compile,
       first_compilations - parts[TimeUse::compile]);
  move(parts, TimeUse::steps, TimeUse::compile, clock.compile_in_steps.count());
  move(parts, TimeUse::evaluation, TimeUse::compile, clock.compile_in_evaluation.count());
  move(parts, TimeUse::shutdown, TimeUse::compile, clock.compile_after_steps.count());
  move(parts, TimeUse::steps, TimeUse::restarts,
       static_cast<double>(clock.lost_steps) * own.usual_step);
  // The time after the last step of a job that hung, or is still running, is no shutdown.
  if (!run.ending || run.ending->failure) parts[TimeUse::shutdown] = 0;
  // A peer's evaluation may have begun with a wait for this rank, whose time is already counted.
  // So may a window's edge, with a wait for the steps that a GPU had yet to run.
  for (const auto& [use, doubtful] : {std::pair{TimeUse::evaluation, peers_evaluation},
                                      {TimeUse::capture, parts[TimeUse::capture]}}) {
    if (const double excess = std::accumulate(parts.begin(), parts.end(), -wall);
        excess > jitter * wall && (use != TimeUse::capture || rank.trains_on_gpu()))
      parts[use] -= std::min({excess, doubtful, parts[use]});
  }
  return parts;
}

/// A job without steps has only its samples to show where its start-up was.
Parts parts_without_steps(const stats::Run& run, const StackTraits& traits) {
  Parts parts{};
  for (const auto& [number, rank] : run.ranks) {
    parts[TimeUse::capture] = std::max(parts[TimeUse::capture], Training(run, rank).capture);
  }
  if (run.samples.ranks.empty()) return parts;
  for (const auto& [key, weight] : run.samples.ranks.begin()->second) {
    if (key.role != stats::Role::main || key.stack == 0) continue;
    const StackTraits::Stack& stack = traits[key.stack];
    if (stack.has(compiling)) {
      parts[TimeUse::compile] += weight.seconds;
    } else if (start_up_part_of(stack) <= StartUpPart::restoring) {
      parts[TimeUse::startup] += weight.seconds;
    }
  }
  return parts;
}

}  // namespace

std::string_view label_of(TimeUse use) {
  if (use == TimeUse::startup) return "start-up";
  if (use == TimeUse::compile) return "compiling";
  return use == TimeUse::checkpoint ? "checkpoints" : protocol::name_of(use);
}

std::string_view label_of(StartUpPart part) {
  return std::array{
      "imports",    "rendezvous", "restoring", "the frameworks' set-up", "the program's own set-up",
      "not sampled"}[static_cast<size_t>(part)];
}

StartUpPart start_up_part_of(const StackTraits::Stack& stack) {
  // A module of the user's that does real work when it is imported is set-up like any other.
  if (stack.calls(importing)) return StartUpPart::imports;
  if (stack.has(rendezvous)) return StartUpPart::rendezvous;
  if (stack.calls(restoring)) return StartUpPart::restoring;
  const bool is_frameworks = stack.user == 0 || stack.calls(framework) || stack.has(module_call);
  return is_frameworks ? StartUpPart::frameworks : StartUpPart::own_code;
}

TimeAccount::TimeAccount(const stats::Run& run, const StackTraits& traits)
    : rank(rank_with_most_steps(run)) {
  for (const auto& [number, each] : run.ranks) wall = std::max(wall, each.clock.latest.count());
  parts = rank ? parts_of(run, run.ranks.at(*rank), wall) : parts_without_steps(run, traits);
  const double known = std::accumulate(parts.begin(), parts.end(), 0.0);
  is_real_time = known < 1.5 * wall;
  if (known > wall && known <= (1 + jitter) * wall) {
    for (double& part : parts) part *= wall / known;
  }
  parts[TimeUse::other] = std::max(wall - known, 0.0);
  start_up[StartUpPart::unsampled] = parts[TimeUse::startup];
  if (!rank) return;

  StackTimes sampled;
  sampled.add_if(run.samples, *rank, [&](const stats::SampleKey& key) {
    return key.role == stats::Role::main && key.part == stats::RunPart::startup && key.stack != 0 &&
           !traits[key.stack].has(compiling);
  });
  // The samples also cover the usual work of the first step, and the start-up of each restart.
  const double whole = parts[TimeUse::startup];
  const double factor = sampled.total.seconds > whole ? whole / sampled.total.seconds : 1;
  for (const auto& [stack, seconds] : sampled.seconds)
    start_up[start_up_part_of(traits[stack])] += factor * seconds;
  start_up[StartUpPart::unsampled] = std::max(whole - sampled.total.seconds, 0.0);
}

}  // namespace profrun::analysis
