#pragma once

#include <array>
#include <unordered_set>

#include "run/observer.hpp"
#include "run/run.hpp"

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
  std::optional<FoldedStep> add(protocol::Step& step, Time time, Observer& observer);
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
    bool pass_is_over = false;
    bool has_own_steps = false;
    bool attempt_has_steps = false;
  };

  Cursor& cursor(Stage stage) { return cursors_[static_cast<size_t>(stage)]; }
  /// Gives whether the step begins an attempt.
  bool number(protocol::Step& step, const StageStats& stats);
  bool admit(const std::string& name);
  void count(StageStats& stats, std::vector<protocol::Metric>& metrics,
             std::vector<protocol::Timer>& timers);

  Run& run_;
  int number_;
  Rank& rank_;
  std::array<Cursor, protocol::names_of<Stage>.size()> cursors_;
  Stage last_stage_ = Stage::fit;
  Time last_time_;
  bool has_steps_ = false;
  protocol::Part ahead_;
  std::unordered_set<std::string> names_;
  bool overflowed_ = false;
};

}  // namespace profrun::run
