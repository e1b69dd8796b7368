#pragma once

#include <array>
#include <unordered_set>

#include "stats/observer.hpp"
#include "stats/pending_steps.hpp"
#include "stats/record_builder.hpp"
#include "stats/run.hpp"

namespace profrun::stats {

/// Folds one rank's steps and values into its statistics.
class StepFold {
 public:
  StepFold(Run& run, int rank, store::Time launched, Observer& observer);

  /// An agent has announced itself. Returns whether that begins a new attempt, which it does unless
  /// the agent's own process sent the steps so far.
  bool on_hello(const protocol::Hello& hello);

  /// When the first of several `steps` ended that arrived together, at `time`. If the launcher was
  /// held up, only the sum of their durations is known, and they share it evenly.
  [[nodiscard]] store::Time likely_end(store::Time time, int64_t steps) const;

  /// Fills in the step's defaults. `during_reporting` says that profrun was writing reports.
  FoldedStep add(protocol::Step& step, store::Time time, bool during_reporting);
  void add(protocol::Part part);
  void add(const protocol::Late& late);
  void add(const protocol::SideStep& step);
  /// Returns none if no step awaits this time. The result refers to `time`.
  std::optional<DeviceTimedStep> add(const protocol::DeviceTime& time);
  /// Counts values that no step came to carry, and gives up on those that are still pending.
  void finish();

  /// roll_back() forgets the stage's steps since its save().
  void save(Stage stage);
  void roll_back(Stage stage);

  /// Whether a name was refused since the last call, because the rank has too many.
  bool take_overflow() { return std::exchange(overflowed_, false); }
  /// The number that the next training step would get by default.
  [[nodiscard]] int64_t next_training_step() const;
  /// How far training has got, as in FoldedStep.
  int64_t training_position() { return std::max<int64_t>(position(Stage::validate, 0), 0); }
  /// A training step of the current attempt and lap.
  [[nodiscard]] StepId training_id(int64_t step) const;

 private:
  /// How far the numbering of a stage has got.
  struct Cursor {
    std::optional<int64_t> last;
    int64_t pass = 0;
    uint32_t lap = 0;
    int64_t agent_lap = 0;
    uint16_t trial = 0;
    int64_t shift = 0;  ///< From a step's number to its position, which never goes back.
    bool pass_is_over = false;
    bool attempt_has_steps = false;
  };
  struct SavedStage {
    Cursor cursor;
    StageStats stats;
  };

  Cursor& cursor(Stage stage) { return cursors_[static_cast<size_t>(stage)]; }
  /// The step's position in a chart. A step outside training is where training had got to.
  int64_t position(Stage stage, int64_t step);
  /// Returns whether the step is the first of an attempt.
  bool assign_number(protocol::Step& step, StageStats& stats);
  /// Returns false if the name is new, and the rank has too many.
  bool admit_name(const std::string& name);
  /// Counts the time of a step: the GPU's if it ran on one, else the host's.
  void count_time(StageStats& stats, Stage stage, const StepRecord& record, int64_t position);
  void count_pace(StageStats& stats, const std::vector<protocol::Metric>& metrics) const;
  void count_evaluation(StageStats& stats, const StepRecord& record, Seconds evaluation);
  void count_device_phase(StageStats& stats, const protocol::Timer& phase);
  void give_up(const PendingStep& step);
  void count_leftovers();
  void count(const Moment& when, uint32_t lap, std::vector<protocol::Metric>& metrics);
  void count(StageStats& stats, std::vector<protocol::Timer>& timers, bool is_steady);
  void count_without_step(Stage stage, protocol::Part& part);
  static void chart(const protocol::Metric& metric, int64_t position, ByName<Series>& all);

  Run& run_;
  int rank_number_;
  Rank& rank_;
  Observer& observer_;
  uint32_t attempt_ = 0;
  std::map<Stage, SavedStage> saved_;
  PendingSteps pending_;
  std::array<Cursor, protocol::names_of<Stage>.size()> cursors_;
  Stage last_stage_ = Stage::fit;
  store::Time last_time_;
  bool has_steps_ = false;
  RecordBuilder builder_;
  protocol::Part ahead_;  ///< Values that were sent ahead of the next step.
  std::unordered_set<std::string> names_;
  bool overflowed_ = false;
};

}  // namespace profrun::stats
