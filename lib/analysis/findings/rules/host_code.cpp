#include "analysis/findings/period.hpp"
#include "analysis/findings/steady_samples.hpp"

namespace profrun::analysis::rules {
namespace {

using Stack = StackTraits::Stack;
using Function = std::pair<std::string_view, std::string_view>;  ///< Its file, and its name.

/// A function whose operators are large holds the GIL for a few percent of its time. One that holds
/// it for this share of its own lines, or with the modules that it calls, runs tiny operators.
constexpr double held_in_own_lines = 0.1;
constexpr double held_with_modules = 0.4;
constexpr double min_held_samples = 4;
/// torch dispatches and records an operator without the GIL, for about this many times as long as
/// Python takes to call it.
constexpr double dispatch_per_python = 4;

enum class Kind {
  python,    ///< The user's code with the GIL held, or a library that is no framework.
  native,    ///< A call into C from the user's line: an operator, a sleep or I/O.
  modules,   ///< The frameworks' modules.
  excluded,  ///< The rest of the frameworks' work, and what other rules judge.
};

Kind kind_of(const SampleKey& key, const Stack& stack) {
  if (!is_work(key) || stack.user == 0 || key.gil == stats::Gil::awaited ||
      stack.has(compiling | detecting_anomalies) || stack.calls(importing | sharding)) {
    return Kind::excluded;
  }
  if (stack.calls(logging)) return Kind::python;
  if (stack.calls(framework)) return stack.calls(module_call) ? Kind::modules : Kind::excluded;
  return key.gil == stats::Gil::held || stack.calls(other_library) ? Kind::python : Kind::native;
}

struct FunctionTimes {
  StackTimes python;
  StackTimes native;
  StackTimes modules;
  SampleWeight held_own;
  SampleWeight held_in_modules;
  double in_model = 0;  ///< The seconds, of any kind, below a module's call.

  [[nodiscard]] double own() const { return python.total.seconds + native.total.seconds; }
  [[nodiscard]] bool has_tiny_modules() const {
    return held_in_modules.count >= min_held_samples &&
           held_own.seconds + held_in_modules.seconds >=
               held_with_modules * (own() + modules.total.seconds);
  }
  /// The share of `native` that goes to dispatching tiny operators.
  [[nodiscard]] double dispatch_share() const {
    if (held_own.count < min_held_samples || held_own.seconds < held_in_own_lines * own()) return 0;
    return std::min(dispatch_per_python * held_own.seconds / native.total.seconds, 1.0);
  }
};

std::map<Function, FunctionTimes> functions_of(const Input& input, int rank) {
  std::map<Function, FunctionTimes> functions;
  for (const auto& [key, weight] : input.run.samples.ranks.at(rank)) {
    const Stack& stack = input.stacks[key.stack];
    const Kind kind = kind_of(key, stack);
    if (kind == Kind::excluded) continue;
    const sampler::Frame& frame = input.stacks.tree().frame_of(stack.user);
    FunctionTimes& times = functions[{frame.file, frame.function}];
    (kind == Kind::python   ? times.python
     : kind == Kind::native ? times.native
                            : times.modules)
        .add(key.stack, weight);
    if (key.gil == stats::Gil::held)
      (kind == Kind::modules ? times.held_in_modules : times.held_own) += weight;
    if (stack.has(module_call)) times.in_model += weight.seconds;
  }
  return functions;
}

/// Whether an earlier finding already names the function, for much of this share of the time.
bool is_explained(const Input& input, int rank, const Function& function, double share) {
  return std::ranges::any_of(input.earlier, [&](const Match& match) {
    return (match.is<Straggler>() || match.is<Slowdown>()) && !match.where.empty() &&
           std::ranges::count(match.ranks, rank) > 0 && 3 * match.cost >= share &&
           function == Function(match.where[0].frame.file, match.where[0].frame.function);
  });
}

bool lacks_cpu(const Input& input, int rank) {
  return std::ranges::any_of(input.earlier, [&](const Match& match) {
    const auto* stall = std::get_if<Stall>(&match.evidence);
    return stall != nullptr && !stall->phase && match.cost >= 4 * min_cost &&
           std::ranges::count(match.ranks, rank) > 0;
  });
}

/// The share of a step that neither the model, with the share `model` in its forward pass, nor the
/// `known` host code accounts for. A forward pass takes less than its backward pass.
double unaccounted_on_cpu(const Input& input, const RankProfile& rank, double model,
                          const StackTimes& known) {
  const double model_time = std::max(model * rank.time, rank.phases[Phase::backward]);
  double left = (rank.rest() + std::max(rank.phases[Phase::forward] - model_time, 0.0)) / rank.time;
  for (const auto& [stack, share] : known.seconds)
    left -= input.stacks[stack].has(module_call) ? 0 : share;
  return left;
}

/// The stacks of a rank's host code, with seconds that add up to its share of the rank's time.
StackTimes host_code_of(const Input& input, const RankProfile& rank) {
  const bool is_on_gpu = rank.stats->host_times.has_value();
  // Without a backward pass to go by, the model's work cannot be told from anything else.
  if (!is_on_gpu && rank.phases[Phase::backward] <= 0) return {};
  // With a core of its own, the host might stay ahead of the GPU in spite of its Python.
  if (is_on_gpu && lacks_cpu(input, rank.rank)) return {};
  const double per_second = 1 / steady_weight(input, {rank.rank}).seconds;
  StackTimes certain;
  StackTimes doubtful;  // These count only as far as the step has time unaccounted for.
  double model = 0;
  for (const auto& [function, times] : functions_of(input, rank.rank)) {
    model += times.in_model * per_second;
    if (is_explained(input, rank.rank, function, times.own() * per_second)) continue;
    certain.add(times.python, per_second);
    // Anomaly detection holds the GIL within every operator.
    if (times.has_tiny_modules() &&
        std::ranges::none_of(input.earlier, &Match::is<AnomalyDetection>))
      certain.add(times.modules, per_second);
    const double dispatch = is_on_gpu ? 0 : times.dispatch_share();
    for (const auto& [stack, seconds] : times.native.seconds) {
      const double overhead = seconds * dispatch;
      if (overhead > 0) certain.add(stack, {0, overhead * per_second});
      if (!input.stacks[stack].has(module_call))
        doubtful.add(stack, {0, (seconds - overhead) * per_second});
    }
  }

  const double limit = host_bound_share(rank);
  // A host may be waiting for its GPU, in any call into C.
  const double unaccounted =
      is_on_gpu ? limit + doubtful.total.seconds -
                      per_second * samples_of(input, {rank.rank}, is_work).total.seconds
                : unaccounted_on_cpu(input, rank, model, certain);
  if (unaccounted > 0 && doubtful.total.seconds > 0)
    certain.add(doubtful, std::min(unaccounted / doubtful.total.seconds, 1.0));
  StackTimes limited;
  limited.add(certain, certain.total.seconds > limit ? limit / certain.total.seconds : 1);
  return limited;
}

/// The share of the time that one or two steps took beyond all others: hiccups, and no pattern.
double cost_of_hiccups(const JobProfile& job) {
  double cost = 0;
  for (const RankProfile& rank : job.ranks) {
    if (rank.slowest.size() < 3) continue;
    const double excess = std::max(rank.slowest[0].work() - 2 * rank.slowest[2].busy(), 0.0) +
                          std::max(rank.slowest[1].work() - 2 * rank.slowest[2].busy(), 0.0);
    cost = std::max(cost, excess / (rank.time * static_cast<double>(rank.steps)));
  }
  return cost;
}

}  // namespace

/// The cost is the share of the samples in the program's own code, outside the model's operators.
/// On a GPU it is at most the time in which the device had caught up with the host.
Matches host_code(const Input& input) {
  const JobProfile& job = input.job;
  const bool has_loader = std::ranges::any_of(
      job.ranks, [](const RankProfile& rank) { return rank.phases[Phase::data] > 0; });
  const auto is_making_batches = [&](NodeId id) {
    const Stack& stack = input.stacks[id];
    return !has_loader && !stack.has(module_call) &&
           (stack.has(making_batches) || stack.calls(reading_files));
  };
  Matches matches;
  for (const bool makes_batches : {true, false}) {
    std::map<int, StackTimes> by_rank;
    const SampledCost found(input, [&](const RankProfile& rank) {
      StackTimes& wanted = by_rank[rank.rank];
      for (const auto& [stack, share] : host_code_of(input, rank).seconds) {
        if (is_making_batches(stack) == makes_batches) wanted.add(stack, {0, share});
      }
      return wanted.total.seconds;
    });
    if (!found.is_clear(cost_of_hiccups(job))) continue;
    StackTimes all;
    for (const int rank : found.ranks) all.add(by_rank.at(rank));
    double in_model = 0;
    for (const auto& [stack, share] : all.seconds)
      in_model += input.stacks[stack].has(module_call) ? share : 0;
    const double time = found.cost * job.step_time;
    matches.push_back(
        {found.ranks, found.cost,
         HostCode{.time = time,
                  .step_time = job.step_time,
                  .makes_batches = makes_batches,
                  .is_tiny_operators = 2 * in_model > all.total.seconds,
                  .is_on_gpu = job.uses_gpu,
                  .others_wait = job.is_coupled && found.ranks.size() < job.ranks.size(),
                  .period = period_of(job, &StepRecord::work, time / 2)},
         places_of(input.stacks, all, found.cost)});
  }
  return matches;
}

}  // namespace profrun::analysis::rules
