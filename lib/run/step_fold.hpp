#pragma once

#include <array>
#include <unordered_set>

#include "run/observer.hpp"
#include "run/run.hpp"
#include "run/step_anatomy.hpp"

namespace profrun::run {

/// Folds one rank's steps and values into its statistics.
class StepFold {
 public:
  StepFold(Run& run, int rank, Time launched);

  /// The next step is the first of a new process.
  void begin_attempt();

  /// When the first of `steps` ended that arrived together, at `time`. If the launcher was held up,
  /// only their sum is known, and they share it.
  [[nodiscard]] Time likely_end(Time time, int64_t steps) const;

  /// Fills in the step's defaults. Gives none for an automatic step of a rank that has its own.
  /// `beside_us` says that profrun was writing reports meanwhile.
  std::optional<FoldedStep> add(protocol::Step& step, Time time, bool beside_us,
                                Observer& observer);
  void add(protocol::Part part);
  void add(const protocol::Late& late);
  /// Counts values that no step came to carry.
  void finish();

  /// Whether a name was refused since the last call, because the rank has too many.
  bool take_overflow() { return std::exchange(overflowed_, false); }
  /// The number that the next training step would get by default.
  [[nodiscard]] int64_t next_training_step() const;

 private:
  struct Cursor {
    std::optional<int64_t> last;
    int64_t pass = 0;
    uint32_t lap = 0;
    int64_t shift = 0;  ///< From a step's number to its place in a chart, which never goes back.
    bool pass_is_over = false;
    bool has_own_steps = false;
    bool attempt_has_steps = false;
  };

  Cursor& cursor(Stage stage) { return cursors_[static_cast<size_t>(stage)]; }
  /// The place in a chart of a step of that stage. Evaluation is where training had got to.
  int64_t position(Stage stage, int64_t step);
  /// Gives whether the step begins an attempt.
  bool number(protocol::Step& step, const StageStats& stats);
  bool admit(const std::string& name);
  void time_step(StageStats& stats, const protocol::Step& step, StepSample sample);
  void count(Stage stage, int64_t step, std::vector<protocol::Metric>& metrics);
  void count(StageStats& stats, std::vector<protocol::Timer>& timers, bool is_steady);
  void count_without_step(Stage stage, protocol::Part& part);
  void chart(const protocol::Metric& metric, int64_t step, bool automatic);

  Run& run_;
  int number_;
  Rank& rank_;
  std::array<Cursor, protocol::names_of<Stage>.size()> cursors_;
  Stage last_stage_ = Stage::fit;
  Time last_time_;
  bool has_steps_ = false;
  StepAnatomy anatomy_;
  protocol::Part ahead_;
  std::unordered_set<std::string> names_;
  bool overflowed_ = false;
};

}  // namespace profrun::run
