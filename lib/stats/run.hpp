#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "stats/by_name.hpp"
#include "stats/capture_stalls.hpp"
#include "stats/compilations.hpp"
#include "stats/facts.hpp"
#include "stats/limit_stats.hpp"
#include "stats/memory_stats.hpp"
#include "stats/series.hpp"
#include "stats/slow_trigger.hpp"
#include "stats/stack_samples.hpp"
#include "stats/step_times.hpp"
#include "stats/token_counts.hpp"
#include "stats/wall_clock.hpp"
#include "store/entries.hpp"

/// All that is known of a run, in memory that does not grow with its length.
namespace profrun::stats {

using protocol::Stage;

/// The step at which something happened. Moments of different stages compare in order of time.
struct Moment {
  int64_t position = 0;  ///< How far training had got, as in FoldedStep.
  Stage stage = Stage::fit;
  int64_t step = 0;
  auto operator<=>(const Moment&) const = default;
  PROFRUN_FIELDS(position, stage, step)
};

/// `mean`, `min` and `max` are of the finite numbers, and mean nothing while there is none.
struct MetricStats {
  protocol::Value last;
  int64_t finite = 0;
  int64_t non_finite = 0;
  long double sum = 0;
  double min = 0;
  double max = 0;
  std::optional<Moment> first_non_finite;

  void add(const protocol::Value& value, const Moment& when = {});
  [[nodiscard]] double mean() const { return static_cast<double>(sum / finite); }
  PROFRUN_FIELDS(last, finite, non_finite, sum, min, max, first_non_finite)
};

struct RangeStats {
  int64_t calls = 0;
  Seconds total{};
  bool is_phase = true;  ///< False once the program itself times something under this name.
  /// The total over the steps that were steady, as far as was known when they arrived.
  Seconds steady{};
  PROFRUN_FIELDS(calls, total, is_phase, steady)
};

/// The training steps of one model and optimizer, such as one trial of a sweep.
struct Lap {
  static constexpr size_t most = 1000;

  bool is_side_trial = false;  ///< As in protocol::SideStep. Its steps are not among the stage's.
  int64_t key = 0;             ///< The side trial's number, or else StepId::lap of the first step.
  int64_t steps = 0;
  Distribution times;  ///< Without the first step.
  ByName<MetricStats> metrics;
  Series loss;
  PROFRUN_FIELDS(is_side_trial, key, steps, times, metrics, loss)
};

struct StageStats {
  int64_t steps = 0;
  int64_t first_step = 0;
  int64_t last_step = 0;
  int64_t skipped = 0;
  std::optional<int64_t> epoch;
  std::optional<int64_t> total;
  bool automatic = false;  ///< Whether an adapter detected the latest step.
  StepTimes times;         ///< The device's times, for steps that ran on a GPU.
  /// The host's times of all steps, if any of them ran on a GPU.
  std::optional<StepTimes> host_times;
  bool device_is_cpu = false;  ///< JAX runs behind the host on a CPU too.
  int64_t device_timed_steps = 0;
  int64_t untimed_steps = 0;  ///< Steps on a GPU whose device time never came.
  int64_t steps_with_untimed_waits = 0;
  int64_t steady_steps = 0;  ///< The steps that RangeStats::steady covers.
  /// Of the steady steps on a GPU: their number, and the time in which it had caught up with the
  /// host.
  Tally host_bound;
  Tally framework_pace;  ///< The steady steps' times by Facts::pace_metric.
  /// The time of each training step but the first, with and without the waiting for other ranks.
  Series time_series;
  Series busy_series;
  Seconds evaluation{};       ///< Time spent evaluating between steps, which is in no step.
  int64_t samples = 0;        ///< The sum of the global batch sizes.
  int64_t sampled_steps = 0;  ///< The steps whose batch size is known.
  int64_t largest_batch = 0;
  TokenCounts tokens;
  ByName<MetricStats> metrics;
  ByName<RangeStats> ranges;
  ByName<Tally> device_phases;
  std::vector<Lap> laps;  ///< In order of their starts. Empty while the stage is all one lap.

  [[nodiscard]] bool is_on_gpu() const { return host_times && !device_is_cpu; }
  /// What the steps were timed on, for a sentence.
  [[nodiscard]] const char* device_name() const { return device_is_cpu ? "device" : "GPU"; }
  /// Known if every step since step 0 had a known batch.
  [[nodiscard]] std::optional<int64_t> consumed_samples() const;
  PROFRUN_FIELDS(steps, first_step, last_step, skipped, epoch, total, automatic, times, host_times,
                 device_is_cpu, device_timed_steps, untimed_steps, steps_with_untimed_waits,
                 steady_steps, host_bound, framework_pace, time_series, busy_series, evaluation,
                 samples, sampled_steps, largest_batch, tokens, metrics, ranges, device_phases,
                 laps)
};

struct Window {
  /// A step of a program that only writes to the pipe, for its trace.
  struct PipeStep {
    int64_t step;
    store::Time start;
    store::Time duration;
    PROFRUN_FIELDS(step, start, duration)
  };

  /// Its `end` is never the planned one: while the window is open, it follows the steps.
  protocol::WindowUpdate update;
  bool abandoned = false;  ///< Its process is gone, and never closed it.
  std::string trace;       ///< A path below the run directory; empty until the window is saved.
  std::string scratch;     ///< Where the agent left its files.
  std::vector<PipeStep> pipe_steps;
  StepId first;  ///< Its first step, which gives the attempt and the lap of all of them.
  bool has_step = false;
  Seconds opened_at{};  ///< Since the launch.

  /// Whether it is a stretch of time in which no step ended.
  [[nodiscard]] bool is_outside_steps() const { return update.duration && end() <= start(); }
  [[nodiscard]] int64_t start() const { return update.start; }
  [[nodiscard]] int64_t end() const { return update.end.value_or(update.start); }
  /// Whether it has any step of the window that --start and --end ask for.
  [[nodiscard]] bool meets_schedule(const protocol::Settings& settings) const {
    // A window that holds only a part of its first step has no length.
    return settings.start && std::max(end(), start() + 1) > settings.start &&
           start() < settings.end.value_or(INT64_MAX);
  }
  [[nodiscard]] bool is_capturing() const { return is_open() && !abandoned; }
  [[nodiscard]] bool is_lost() const { return abandoned && trace.empty(); }
  [[nodiscard]] bool is_open() const { return update.state == protocol::WindowState::open; }
  PROFRUN_FIELDS(update, abandoned, trace, scratch, pipe_steps, first, has_step, opened_at)
};

struct Rejections {
  int64_t count = 0;
  std::string first;  ///< The first such line, cut short.
  PROFRUN_FIELDS(count, first)
};

/// NVML's readings of a rank's GPU.
struct DeviceStats {
  int64_t readings = 0;
  std::optional<int64_t> peak_memory;
  std::optional<int64_t> total_memory;
  MetricStats watts;
  int64_t clock_readings = 0;
  std::map<std::string, int64_t> throttled;  ///< For each reason, the readings that gave it.
  /// The reasons that no healthy GPU has: all but a power cap at the default limit.
  std::set<std::string> faults;
  /// The share of the full clock that the faults took, summed over `timed_readings`.
  double clock_lost = 0;
  int64_t timed_readings = 0;  ///< The readings that gave the clock.
  MetricStats busy_megahertz;  ///< Over the readings in which the GPU was not idle.
  int64_t max_megahertz = 0;
  std::set<int64_t> xids;
  std::optional<int64_t> first_ecc_errors;
  int64_t new_ecc_errors = 0;  ///< Uncorrected ones, since the first reading.
  std::string problem;

  void add(const protocol::Device& reading);
  PROFRUN_FIELDS(readings, peak_memory, total_memory, watts, clock_readings, throttled, faults,
                 clock_lost, timed_readings, busy_megahertz, max_megahertz, xids, first_ecc_errors,
                 new_ecc_errors, problem)
};

struct Rank {
  std::string host;
  std::string node;  ///< The host's name for the scheduler.
  std::map<Stage, StageStats> stages;
  std::vector<Window> windows;
  DeviceStats device;
  MemoryStats memory;
  LimitStats limits;
  WallClock clock;
  Compilations compilations;
  Facts facts;
  std::map<std::string, Rejections> rejections;  ///< By kind.
  int64_t dropped_events = 0;
  int64_t attempts = 0;            ///< The agents that have been this rank, one after the other.
  bool has_whole_journal = false;  ///< Its journal has an ending, and is not damaged.

  [[nodiscard]] int64_t rejected_lines() const;
  /// Those that it may run on, or its container's quota if that is less.
  [[nodiscard]] std::optional<double> usable_cores() const;
  [[nodiscard]] bool trains_on_gpu() const {
    const StageStats* fit = stage(Stage::fit);
    return fit != nullptr && fit->is_on_gpu();
  }
  /// Null if the stage has no step.
  [[nodiscard]] const StageStats* stage(Stage stage) const;
  PROFRUN_FIELDS(host, node, stages, windows, device, memory, limits, clock, compilations, facts,
                 rejections, dropped_events, attempts, has_whole_journal)
};

/// A launcher that ended while the job went on, and whose place another has taken.
struct Restart {
  std::string host;
  std::optional<store::Ending> ending;  ///< None if it was killed.
  LimitStats limits;
  PROFRUN_FIELDS(host, ending, limits)
};

struct Run {
  static constexpr size_t max_charted_metrics = 24;
  static constexpr size_t max_unknown_names = 5;

  store::Header header;
  std::optional<store::Ending> ending;
  std::map<int, Rank> ranks;
  Disturbances disturbances;
  std::vector<SlowSpell> slow_spells;
  /// The first few training metrics, over all ranks, of detected steps and of the program's own.
  ByName<Series> automatic_series;
  ByName<Series> own_series;
  ByName<Series> validation_series;  ///< By how far training had got.
  StackSamples samples;
  ByName<std::set<int>> notes;  ///< Warnings, and the ranks that gave each.
  std::string idle_cause;       ///< An agent's explanation of why it saw no step.
  /// Events of names that this version does not know, and the first few of those names.
  int64_t unknown_events = 0;
  std::set<std::string> unknown_names;
  CaptureStalls capture_stalls;
  bool has_orders_at_once = false;      ///< A window was ordered before any step, to open at once.
  bool has_separate_trainings = false;  ///< Some ranks ran side by side without being one job.
  bool is_whole_job = true;  ///< False for one launcher's view of a job that has several.
  bool is_running = false;   ///< A launcher is known to be alive.
  int missing_launchers = 0;
  std::vector<Restart> restarts;
  std::vector<std::string> damaged_journals;
  int64_t world_size = 0;  ///< Zero if unknown.

  [[nodiscard]] bool is_complete() const {
    return ending && ending->complete && missing_launchers == 0 && damaged_journals.empty();
  }
  /// The job's ranks that sent no event.
  [[nodiscard]] std::vector<int> missing_ranks() const;
  [[nodiscard]] int64_t ranks_on(const std::string& host) const;
  [[nodiscard]] bool has_steps() const;
  [[nodiscard]] bool has_training_steps() const;
  /// Whether a window has been captured outside any step.
  [[nodiscard]] bool has_capture_outside_steps() const;
  /// Of the training steps of all ranks.
  [[nodiscard]] Horizon horizon() const;
  /// Windows disturb training steps only.
  [[nodiscard]] const Disturbances& disturbances_of(Stage stage) const;
  PROFRUN_FIELDS(header, ending, ranks, disturbances, slow_spells, automatic_series, own_series,
                 validation_series, samples, notes, idle_cause, unknown_events, unknown_names,
                 capture_stalls, has_orders_at_once, has_separate_trainings, is_whole_job,
                 is_running, missing_launchers, restarts, damaged_journals, world_size)
};

}  // namespace profrun::stats
