#pragma once

#include <array>
#include <unordered_set>

#include "stats/observer.hpp"
#include "stats/promises.hpp"
#include "stats/run.hpp"
#include "stats/step_anatomy.hpp"

namespace profrun::stats {

/// Folds one rank's steps and values into its statistics.
class StepFold {
 public:
  StepFold(Run& run, int rank, store::Time launched, Observer& observer);

  /// An agent has announced itself. That begins an attempt, unless its process sent the steps so
  /// far.
  void on_hello(const protocol::Hello& hello);

  /// When the first of `steps` ended that arrived together, at `time`. If the launcher was held up,
  /// only their sum is known, and they share it.
  [[nodiscard]] store::Time likely_end(store::Time time, int64_t steps) const;

  /// Fills in the step's defaults. Gives none for an automatic step of an attempt that has its own.
  /// `during_reporting` says that profrun was writing reports meanwhile.
  std::optional<FoldedStep> add(protocol::Step& step, store::Time time, bool during_reporting);
  void add(protocol::Part part);
  void add(const protocol::Late& late);
  /// Gives none if no step awaits it. The result refers to `time`.
  std::optional<DeviceTimedStep> add(const protocol::DeviceTime& time);
  /// Counts values that no step came to carry, and gives up on those that were promised.
  void finish();

  /// Whether a name was refused since the last call, because the rank has too many.
  bool take_overflow() { return std::exchange(overflowed_, false); }
  /// The number that the next training step would get by default.
  [[nodiscard]] int64_t next_training_step() const;
  /// A training step of the current attempt and lap.
  [[nodiscard]] StepId training_id(int64_t step) const;
  /// How many steps of this attempt were detected, and would give way to the program's own.
  [[nodiscard]] int64_t replaceable_steps(Stage stage) const;
  /// Whether this attempt has sent training steps of its own.
  [[nodiscard]] bool has_own_training_steps() const { return cursors_[0].has_own_steps; }

 private:
  struct Cursor {
    std::optional<int64_t> last;
    int64_t pass = 0;
    uint32_t lap = 0;
    int64_t agent_lap = 0;
    int64_t shift = 0;  ///< From a step's number to its place in a chart, which never goes back.
    bool pass_is_over = false;
    bool has_own_steps = false;
    bool attempt_has_steps = false;
    int64_t automatic_steps = 0;  ///< Of this attempt.
  };
  /// A stage as earlier attempts left it.
  struct Earlier {
    Cursor cursor;
    StageStats stats;
  };

  Cursor& cursor(Stage stage) { return cursors_[static_cast<size_t>(stage)]; }
  /// The place in a chart of a step of that stage. Evaluation is where training had got to.
  int64_t position(Stage stage, int64_t step);
  /// Gives whether the step begins an attempt.
  bool number(protocol::Step& step, const StageStats& stats);
  bool admit(const std::string& name);
  /// Gives whether the step counts.
  bool admit_step(Stage stage, bool is_automatic);
  void time_step(StageStats& stats, Stage stage, const StepRecord& sample, int64_t position);
  void promise(const protocol::AgentFields& agent, const Promises::Promise& promise);
  void give_up(const Promises::Promise& promise);
  void count_leftovers();
  void count(const Moment& when, std::vector<protocol::Metric>& metrics);
  void count(StageStats& stats, std::vector<protocol::Timer>& timers, bool is_steady);
  void count_without_step(Stage stage, protocol::Part& part);
  void chart(const protocol::Metric& metric, int64_t position, bool automatic);

  Run& run_;
  int number_;
  Rank& rank_;
  Observer& observer_;
  uint32_t attempt_ = 0;
  std::map<Stage, Earlier> earlier_;  ///< While this attempt has only automatic steps.
  Promises promises_;
  std::array<Cursor, protocol::names_of<Stage>.size()> cursors_;
  Stage last_stage_ = Stage::fit;
  store::Time last_time_;
  bool has_steps_ = false;
  StepAnatomy anatomy_;
  protocol::Part ahead_;
  std::unordered_set<std::string> names_;
  bool overflowed_ = false;
};

}  // namespace profrun::stats
