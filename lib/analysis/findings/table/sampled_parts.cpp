#include <ranges>

#include "analysis/findings/table/sources.hpp"
#include "analysis/findings/table/steady_samples.hpp"
#include "analysis/statistics.hpp"

namespace profrun::analysis::rules {
namespace {

using Stack = StackTraits::Stack;
using Function = std::pair<std::string_view, std::string_view>;  ///< Its file, and its name.

enum class Kind {
  python,    ///< The user's code with the GIL held, or a library that is no framework.
  native,    ///< A call into C from the user's line: an operator, a sleep or I/O.
  modules,   ///< The frameworks' modules.
  overhead,  ///< The frameworks' Python outside the model, the backward pass and the update.
  gil,
  anomalies,
  excluded,
};

/// Whether the stack makes a batch, or waits for one, unless the job has a loader for that.
bool gets_batch(const Stack& stack) {
  return !stack.has(module_call) && !stack.calls(serializing) &&
         (stack.has(making_batches | reading_files) || stack.calls(awaiting_messages));
}

Kind kind_of(const SampleKey& key, const StackTraits& stacks, bool is_on_gpu) {
  const Stack& stack = stacks[key.stack];
  const bool is_held = key.gil == stats::Gil::held;
  if (!is_work(key)) return Kind::excluded;
  if (key.gil == stats::Gil::awaited) return Kind::gil;
  if (stack.has(compiling) || stacks.innermost(key.stack).origin == Origin::profrun)
    return Kind::excluded;
  if (stack.calls(detecting_anomalies)) return Kind::anomalies;
  if (stack.calls(importing | sharding) || (is_on_gpu && !is_held && may_await_device(stack)))
    return Kind::excluded;
  if (stack.calls(logging | serializing) || (gets_batch(stack) && stack.calls(other_library)))
    return Kind::python;
  if (stack.calls(eager_jax)) return Kind::overhead;
  if (stack.calls(module_call)) return stack.user != 0 ? Kind::modules : Kind::excluded;
  if (stack.calls(framework))
    return is_held && !key.phase && !stack.has(module_call) ? Kind::overhead : Kind::excluded;
  if (stack.user == 0) return Kind::excluded;
  return is_held || stack.calls(other_library) ? Kind::python : Kind::native;
}

struct FunctionTimes {
  StackTimes python;
  StackTimes native;
  StackTimes modules;
  SampleWeight held_own;
  SampleWeight held_in_modules;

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

/// One rank's samples, with seconds that are shares of its steps.
struct SortedSamples {
  std::map<Function, FunctionTimes> functions;  ///< By the innermost of the user's.
  std::map<Kind, StackTimes> others;
  double work = 0;
  double in_modules = 0;

  SortedSamples(const Input& input, const RankProfile& rank) {
    const double per_second = 1 / steady_weight(input, {rank.rank}).seconds;
    for (auto [key, weight] : input.run.samples.ranks.at(rank.rank)) {
      const Stack& stack = input.stacks[key.stack];
      const Kind kind = kind_of(key, input.stacks, rank.stats->host_times.has_value());
      weight.seconds *= per_second;
      work += is_work(key) && !may_await_device(stack) ? weight.seconds : 0;
      in_modules += is_work(key) && !key.phase && stack.has(module_call) ? weight.seconds : 0;
      if (kind > Kind::modules) {
        others[kind].add(key.stack, weight);
        continue;
      }
      const sampler::Frame& frame = input.stacks.tree().frame_of(stack.user);
      FunctionTimes& times = functions[{frame.file, frame.function}];
      (kind == Kind::python   ? times.python
       : kind == Kind::native ? times.native
                              : times.modules)
          .add(key.stack, weight);
      if (key.gil == stats::Gil::held)
        (kind == Kind::modules ? times.held_in_modules : times.held_own) += weight;
    }
  }
};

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

/// The program's own code outside the model's operators, and its libraries' overhead.
StackTimes host_code_of(const Input& input, const RankProfile& rank, SortedSamples& samples,
                        double limit) {
  const bool is_on_gpu = rank.stats->host_times.has_value();
  // Without a backward pass to go by, the model's work cannot be told from anything else.
  if (!is_on_gpu && rank.phases[Phase::backward] <= 0) return {};
  // Anomaly detection holds the GIL within every operator.
  const bool detects_anomalies = samples.others[Kind::anomalies].total.seconds >= min_cost;
  StackTimes certain;
  StackTimes doubtful;  // These count only as far as the step has time unaccounted for.
  if (samples.others[Kind::overhead].total.seconds >= min_overhead_cost)
    certain.add(samples.others[Kind::overhead]);
  for (const auto& [function, times] : samples.functions) {
    certain.add(times.python);
    if (times.has_tiny_modules() && !detects_anomalies) certain.add(times.modules);
    const double dispatch = is_on_gpu ? 0 : times.dispatch_share();
    for (const auto& [stack, share] : times.native.seconds) {
      if (dispatch > 0) certain.add(stack, {0, share * dispatch});
      if (!input.stacks[stack].has(module_call)) doubtful.add(stack, {0, share * (1 - dispatch)});
    }
  }
  // A host may be waiting for its GPU, in any call into C.
  const double unaccounted = is_on_gpu
                                 ? limit + doubtful.total.seconds - samples.work
                                 : unaccounted_on_cpu(input, rank, samples.in_modules, certain);
  if (unaccounted > 0 && doubtful.total.seconds > 0)
    certain.add(doubtful, std::min(unaccounted / doubtful.total.seconds, 1.0));
  return certain;
}

/// The share of a step in which the host launches work that the GPU finishes as it comes. Only the
/// backward pass shows that, since a forward pass may end in a wait for the GPU.
double launching_share(const Input& input, const RankProfile& rank, const SortedSamples& samples) {
  if (!rank.stats->host_times || !rank.stats->is_on_gpu()) return 0;
  const auto host = rank.stats->host_times->steady_steps(input.run.disturbances);
  const auto mean_of = [&](Phase phase) {
    return host->phases[phase] / std::max(static_cast<double>(host->count), 1.0);
  };
  if (rank.phases[Phase::backward] >= keeps_up_within * mean_of(Phase::backward)) return 0;
  return samples.in_modules + (mean_of(Phase::backward) + mean_of(Phase::optimizer)) / rank.time;
}

/// What surrounds a timed save, such as gathering the state or renaming the file, belongs to it.
Part part_of(const Stack& stack, const RankProfile& rank) {
  if (rank.phases[Phase::checkpoint] > 0 && stack.has(checkpointing) && !stack.has(module_call))
    return Part::checkpoint;
  return rank.phases[Phase::data] <= 0 && gets_batch(stack) ? Part::making_batches
                                                            : Part::host_code;
}

/// Fills the rank's stacks, and gives the time a step that each sampled part has.
std::map<Part, double> sampled_times(const Input& input, TableRank& rank) {
  const RankProfile& profile = *rank.profile;
  rank.samples = steady_weight(input, {profile.rank}).count;
  // With a core of its own, the host might stay ahead of the GPU in spite of its Python.
  const bool is_starved =
      profile.stats->host_times && profile.contended >= min_overhead_cost * profile.time;
  const double lost = rank.mean[Part::no_cpu] + rank.mean[Part::noise];
  if (rank.samples < min_samples || profile.time <= 0 || is_starved || lost >= rank.mean.total())
    return {};
  // The samples also cover the time without a CPU, so their shares are of a step that lacks it.
  const double with_cpu = 1 - lost / rank.mean.total();
  double left = std::min(host_bound_share(input, profile) / with_cpu, 1.0);
  SortedSamples samples(input, profile);
  rank.stacks[Part::gil] = samples.others[Kind::gil];
  rank.stacks[Part::anomaly_detection] = samples.others[Kind::anomalies];
  double code_in_modules = 0;
  for (const auto& [id, share] : host_code_of(input, profile, samples, left).seconds) {
    const Stack& stack = input.stacks[id];
    rank.stacks[part_of(stack, profile)].add(id, {0, share});
    code_in_modules += stack.has(module_call) ? share : 0;
  }
  std::map<Part, double> shares;
  for (const auto& [part, stacks] : rank.stacks | std::views::reverse)
    left -= shares[part] = std::min(stacks.total.seconds, left);
  // A capture measures the idle time, of which this is only a bound.
  if (input.captures.empty() &&
      launching_share(input, profile, samples) - code_in_modules >= min_overhead_cost)
    shares[Part::gpu_idle] = left;
  // The steps whose waits were timed stand for all, and may be longer than the others.
  const double step = std::max(profile.time, rank.mean.total());
  std::map<Part, double> times;
  for (const auto& [part, share] : shares) times[part] = share * with_cpu * step;
  return times;
}

/// A rank's cells in some consecutive steps, with the weights of their rows.
using Stretch = std::vector<std::pair<Cell*, double>>;

/// Samples do not say in which step a part lay. Its `time` a step goes first to the steps that had
/// more time outside the backward pass than their batch explains, and then to all alike.
/// Gives what they had no room for.
double spread(Part part, double time, const Stretch& cells) {
  if (cells.empty() || time <= 0) return 0;
  const auto batch = [](const Cell& cell) {
    const double backward = cell.record->phases[Phase::backward];
    return backward > 0 ? backward : 1;
  };
  std::vector<double> ratios;
  double all = 0;
  for (const auto& [cell, weight] : cells) {
    ratios.push_back((*cell)[Part::model] / batch(*cell));
    all += weight;
  }
  const double usual = quantile(ratios, 0.25);
  for (const double kept_ratio : {usual, 0.0}) {
    const auto room_in = [&](const Cell& cell) {
      return std::max(cell[Part::model] - kept_ratio * batch(cell), 0.0);
    };
    double room = 0;
    for (const auto& [cell, weight] : cells) room += weight / all * room_in(*cell);
    if (room <= 0) continue;
    for (const auto& [cell, weight] : cells)
      cell->carve(part, room_in(*cell) * std::min(time / room, 1.0));
    time = std::max(time - room, 0.0);
  }
  return time;
}

/// The samples do say in which quarter of the steps a part lay, if those count up.
struct Quarter {
  std::map<NodeId, double> sampled;
  std::span<Row> rows;

  /// The rows with timed waits, and the others. Those have a part too, but must not draw it to
  /// themselves with the waiting that their model includes.
  [[nodiscard]] std::array<Stretch, 2> stretches_of(size_t rank) const {
    std::array<Stretch, 2> found;
    for (Row& row : rows) {
      const auto cell = std::ranges::lower_bound(row.cells, rank, {}, &Cell::rank);
      const bool is_timed = row.weight > 0;
      if (cell != row.cells.end() && cell->rank == rank)
        found[is_timed ? 0 : 1].emplace_back(&*cell, is_timed ? row.weight : 1);
    }
    return found;
  }

  [[nodiscard]] double seconds_in(const StackTimes& part) const {
    double sum = 0;
    for (const auto& [stack, share] : part.seconds)
      sum += sampled.contains(stack) ? sampled.at(stack) : 0;
    return sum;
  }
};

std::array<Quarter, 4> quarters_of(TimeTable& table, const stats::SamplesByStep& samples) {
  std::array<Quarter, 4> quarters;
  const bool counts_up =
      std::ranges::is_sorted(table.rows, {}, [](const Row& row) { return row.step->step; });
  for (size_t first = 0, index = 0; Quarter & quarter : quarters) {
    const size_t end = table.rows.size() * ++index / quarters.size();
    const std::span rows = std::span(table.rows).subspan(first, end - first);
    first = end;
    quarter.rows = rows;
    if (counts_up && !rows.empty())
      quarter.sampled = samples.between(rows.front().step->step, rows.back().step->step);
  }
  return quarters;
}

}  // namespace

void add_sampled_parts(TimeTable& table, const Input& input) {
  const std::array quarters = quarters_of(table, input.run.samples.by_step);
  for (size_t index = 0; index < table.ranks.size(); ++index) {
    TableRank& rank = table.ranks[index];
    for (const auto& [part, per_step] : sampled_times(input, rank)) {
      double all = 0;
      for (const Quarter& quarter : quarters) all += quarter.seconds_in(rank.stacks[part]);
      std::array<double, 2> left_over{};
      for (const Quarter& quarter : quarters) {
        if (quarter.rows.empty() || per_step <= 0) continue;
        const std::array cells = quarter.stretches_of(index);
        const double share_of_rows =
            static_cast<double>(quarter.rows.size()) / static_cast<double>(table.rows.size());
        const double density =
            all > 0 ? quarter.seconds_in(rank.stacks[part]) / all / share_of_rows : 1;
        for (size_t kind = 0; double& time : left_over)
          time = spread(part, time + per_step * density, cells[kind++]);
      }
    }
  }
  table.apply([](Row&) {});
}

}  // namespace profrun::analysis::rules
