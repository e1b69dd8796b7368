#pragma once

#include <set>
#include <variant>

#include "analysis/findings/finding.hpp"
#include "analysis/findings/input.hpp"
#include "analysis/findings/table/time_table.hpp"

/// The rules behind the findings, and the evidence that they return. Times are in seconds.
///
/// A new finding takes its evidence and its rule here, a file in rules/, and its words in
/// words/. summary.schema.json lists the causes' names.
namespace profrun::analysis::rules {

struct Match;

/// What a finding says. Each kind of evidence has a words(), which is defined in words/.
struct Words {
  std::string_view cause;
  std::string message;
  std::string advice;
  std::vector<Figure> evidence;
  std::string_view first_place = "the largest part is";  ///< "at train.py:3" follows it.
};

/// The steps on which a stall comes back.
struct Period {
  int64_t steps = 0;  ///< Zero for the first step of each epoch.
  double time = 0;    ///< The mean of one stall.
};

/// The period with which `time` stands out on some rank, if it has one that explains `least`
/// seconds a step or more.
std::optional<Period> period_of(const TimeTable& table,
                                const std::function<double(const Cell&)>& time, double least);

/// The part of a step in which two groups of ranks, or of steps, differ most.
struct Difference {
  enum class Unnamed { whole_step, outside_phases };

  std::variant<Unnamed, Phase, std::string> part;  ///< A string names a range of the program's.
  double here = 0;
  double elsewhere = 0;

  [[nodiscard]] double excess() const { return here - elsewhere; }
};

enum class Among { work, work_and_stalls };

/// The phase that `here` exceeds `elsewhere` in by most, or else the time outside the phases.
Difference largest_difference(const PhaseSums& here, const PhaseSums& elsewhere, Among among);

/// Time in which ranks did no training.
struct Stall {
  std::optional<Phase> phase;  ///< None for time without a CPU.
  double time = 0;             ///< The mean a step, on the named ranks.
  double step_time = 0;
  bool others_wait = false;
  size_t stalled_steps = 0;  ///< Of `steps`.
  size_t steps = 0;
  bool is_sampled = false;
  double time_when_stalled = 0;
  std::optional<Period> period;
  stats::Facts facts;  ///< This and the next are of the first of the named ranks.
  stats::LimitStats limits;
  int64_t ranks_on_host = 1;
  bool has_epochs = false;
  bool has_peers = false;
  double helpers = 0;             ///< The processes that work for each rank, such as its loader's.
  double busy_helpers = 0;        ///< The cores that those keep busy.
  bool starts_workers = false;    ///< Most of its loading is starting the loader's workers.
  bool has_idle_workers = false;  ///< They load in less time than the rank loses to them.
  bool is_on_gpu = false;
  bool is_asleep = false;  ///< Most of it needs no CPU, as when it waits for storage.

  [[nodiscard]] Words words(const Match& match) const;
};

/// The same ranks have the most work, step after step.
struct Straggler {
  Difference difference;
  std::optional<Difference> range;  ///< The range that accounts for most of a phase's difference.
  double slowest_share = 0;         ///< The share of the steps on which they were the slowest.
  int other_rank = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

/// Ranks wait for the slowest, and which rank that is keeps changing.
struct Imbalance {
  Difference difference;     ///< Between each step's slowest rank and the mean.
  double slowest_share = 0;  ///< The largest share of the steps on which one rank was the slowest.
  bool has_uneven_batches = false;
  bool has_equal_sizes = false;  ///< The slowest rank is known to have had no larger batch.

  [[nodiscard]] Words words(const Match& match) const;
};

/// A straggler that shows only in how long the other GPUs sit in the same collectives.
struct AwaitedGpu {
  GpuTime most;  ///< This and the next are exposed lateness.
  GpuTime least;
  int64_t collectives = 0;
  /// The compute share of the awaited GPU, minus that of the GPU that waits longest.
  double more_compute = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

struct ExposedCommunication {
  GpuTime least;
  bool has_other_gpus = false;
  double hidden = 0;               ///< The communication that compute does hide.
  std::optional<double> lateness;  ///< The part of `least` in which it waited for later ranks.
  CollectiveRow longest;

  [[nodiscard]] Words words(const Match& match) const;
};

struct GpuIdle {
  GpuTime idle;
  IdleCause cause = IdleCause::other;  ///< The one that costs most.
  ByIdleCause<double> times;
  std::optional<IdleSource> source;  ///< The largest of that cause.
  LaunchHabits launches;
  std::optional<Gap> longest_gap;
  bool may_be_overhead = false;  ///< No steady step shows what our own capture added.

  [[nodiscard]] Words words(const Match& match) const;
};

/// The GPU keeps up with the host's launches, which no window has shown in detail.
struct SlowLaunching {
  double time = 0;
  double step_time = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

struct PipelineBubble {
  double time = 0;  ///< The mean a step that even the busiest stage waits.
  double step_time = 0;
  std::optional<double> stages;
  std::optional<double> micro_batches;
  double factor = 1;  ///< The cost is that of so many times the micro-batches.

  [[nodiscard]] Words words(const Match& match) const;
};

struct Throttling {
  std::set<std::string> faults;
  double clock_lost = 0;          ///< The share of the clock, on the GPU that lost most.
  bool is_against_peers = false;  ///< That is of the peers' clock, and not of the maximum.
  int64_t readings = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

/// A stretch of steps that took longer than the steps beside it.
struct SlowSteps {
  int64_t first = 0;
  int64_t last = 0;
  bool is_sampled = false;  ///< `first` and `last` are approximate.
  double time = 0;
  double usual_time = 0;
  std::optional<Difference> growth;  ///< None if no rank and no part stands out.
};

/// Steps became slower, suddenly or by degrees, and stayed so.
struct Slowdown {
  SlowSteps steps;
  bool began_with_capture = false;
  bool is_backward_alone = false;  ///< The backward pass grew, and the forward pass did not.

  [[nodiscard]] Words words(const Match& match) const;
};

struct NonFinite {
  std::string metric;
  stats::Moment first;
  int64_t count = 0;  ///< Of `values`.
  int64_t values = 0;
  bool is_jax = false;

  [[nodiscard]] Words words(const Match& match) const;
};

/// Python outside the model's operators: the program's own, or a library's.
struct HostCode {
  double time = 0;  ///< The mean a step that it cost, on the named ranks.
  double step_time = 0;
  bool makes_batches = false;
  bool awaits_queue = false;  ///< Most of it is waiting for another thread or process.
  bool holds_gil = false;
  bool is_tiny_operators = false;  ///< Most of it is a part of the model.
  bool is_framework = false;       ///< Most of it is a framework's own Python.
  bool is_jax = false;
  bool is_on_gpu = false;
  bool others_wait = false;
  std::optional<Period> period;

  [[nodiscard]] Words words(const Match& match) const;
};

/// The training thread waits for the GIL, which another thread holds.
struct GilWait {
  double time = 0;
  double step_time = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

struct AnomalyDetection {
  double time = 0;  ///< The mean a step in recording tracebacks.
  double step_time = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

/// Time in collectives that even the last rank to arrive spends there.
struct Transfer {
  double time = 0;
  double step_time = 0;
  std::optional<double> collectives;  ///< This and the next are means a step.
  std::optional<double> bytes;

  [[nodiscard]] Words words(const Match& match) const;
};

struct MemoryGrowth {
  enum class Of { rank, workers, gpu, descriptors };

  Of of = Of::rank;
  double first = 0;  ///< In bytes, or descriptors.
  double last = 0;
  double time = 0;  ///< Between those two readings.
  int64_t steps = 0;
  std::optional<double> time_left;  ///< Until the limit, at this rate.
  bool is_cgroups_limit = false;

  [[nodiscard]] Words words(const Match& match) const;
};

/// The base of the causes that lie outside the steady state.
struct WallShare {
  double time = 0;
  double wall = 0;
  double training = 0;  ///< The time in steps.
};

struct Evaluation : WallShare {
  int64_t count = 0;  ///< Of those between steps.
  int64_t steps = 0;
  bool others_wait = false;
  bool starts_workers = false;  ///< Much of it is starting its loader's workers.

  [[nodiscard]] Words words(const Match& match) const;
};

struct Compiling : WallShare {
  int64_t count = 0;
  /// The function that was compiled most often if any was again, and else the one that took
  /// longest.
  std::optional<stats::Compilations::Function> function;
  bool is_jax = false;

  [[nodiscard]] Words words(const Match& match) const;
};

struct StartUp : WallShare {
  StartUpPart largest = StartUpPart::own_code;
  double whole = 0;  ///< With the parts that take their usual time.
  double shutdown = 0;

  [[nodiscard]] Words words(const Match& match) const;
};

/// A finding before it has words.
struct Match {
  std::vector<int> ranks;
  double cost = 0;
  std::variant<Stall, Straggler, Imbalance, AwaitedGpu, ExposedCommunication, GpuIdle,
               SlowLaunching, PipelineBubble, Throttling, Slowdown, NonFinite, HostCode, GilWait,
               AnomalyDetection, Transfer, MemoryGrowth, Evaluation, Compiling, StartUp>
      evidence;
  Places where;
  bool is_joint = false;  ///< Its cure gains little without that of another match.

  template <typename Evidence>
  [[nodiscard]] bool is() const {
    return std::holds_alternative<Evidence>(evidence);
  }
};

using Matches = std::vector<Match>;

/// A cure that a rule has found for the table as it stands.
struct Proposal {
  Change change;
  Match match;                   ///< The ranker gives it its cost. Its places' shares are of that.
  double least_cost = min_cost;  ///< The cure must give back this much even without the outliers.
  size_t outliers = 0;           ///< How many steps may be slow by chance.
  bool moves_work = false;       ///< It gives work to other ranks.
};

/// A rule reads what was measured, and never another rule's result.
using Rule = std::optional<Proposal>(const Input& input, const TimeTable& table);
Rule slowdown, throttling, straggler, imbalance, loading, collecting, saving, contention, gil,
    debug_mode, making_batches_by_hand, host_code, gpu_idle, pipeline_bubble, communication;

/// For Part::data or Part::gpu_idle, where only a capture has shown it.
std::optional<Proposal> without_captured_idling(const TimeTable& table, Part part);

/// Where two cures give back the same time, the earlier of these says more about it.
inline constexpr std::array step_rules = {slowdown,
                                          throttling,
                                          straggler,
                                          imbalance,
                                          loading,
                                          collecting,
                                          saving,
                                          contention,
                                          gil,
                                          debug_mode,
                                          making_batches_by_hand,
                                          host_code,
                                          gpu_idle,
                                          pipeline_bubble,
                                          communication};

/// Takes the best cure, applies it to the table, and asks the other rules again. So each cost is
/// what is left to gain once the causes before it are gone.
Matches rank_cures(const Input& input, TimeTable& table);

/// For what lies outside the steady state, or costs no time.
using Check = Matches(const Input& input);
Check evaluation, compile, start_up, memory_growth, non_finite;
inline constexpr std::array checks = {evaluation, compile, start_up, memory_growth, non_finite};

/// The stretches of steps within which like is compared with like: each has one lap, one size of
/// batch, and one set of trained parameters.
std::vector<std::span<const Row>> baselines_of(const TimeTable& table);

/// The costliest stretch of slow steps, wherever it lies. Once it has passed, it is no finding.
struct PastSlowdown {
  std::vector<int> ranks;
  double cost = 0;
  SlowSteps steps;
};
std::optional<PastSlowdown> past_slowdown(const Input& input, const TimeTable& table);

/// What can still be said of the time that no rule explains.
struct NoCause {
  std::optional<int64_t> too_few_steps;
  std::optional<int64_t> steps_until_failure;
  std::optional<PastSlowdown> slowdown;
  double cost_of_slow_steps = 0;
  std::optional<Period> period;  ///< Of those slow steps.
  bool lacks_phases = false;
};

}  // namespace profrun::analysis::rules
