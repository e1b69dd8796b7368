#pragma once

#include "analysis/compare/change.hpp"
#include "analysis/compare/run_digest.hpp"

namespace profrun::analysis {

enum class Outcome { pass, regression, undecided, improved };

/// A version or a setting that differs between the first runs of the two sides.
struct ChangedSetting {
  std::string name;
  std::string base;
  std::string fresh;
};

struct Comparison {
  Outcome outcome = Outcome::undecided;
  std::string message;
  std::vector<std::string> notes;
  std::vector<ChangedSetting> changed;
  bool has_failed_run = false;  ///< Among the NEW ones, or one that is incomplete.
  double threshold = 0;         ///< A share of the base's step time.
  std::vector<std::string> base_runs;
  std::vector<std::string> fresh_runs;
  /// If set, all times but `measured` and the kernels' are at equal processor speed.
  std::optional<SpeedChange> speed;
  /// The median step as measured. It and the next two are none if there are too few steps.
  std::optional<Change> measured;
  std::optional<Change> median;
  std::optional<Change> mean;
  /// The wall time and then its parts, in seconds a run, as measured.
  std::vector<Change> wall_time;
  std::vector<Change> phases;
  std::vector<Change> ranges;   ///< Largest change first.
  std::vector<Change> kernels;  ///< Largest change first; empty unless both sides captured some.
  /// Whether the sides are traces, whose files then stand for the runs. Only they have the next
  /// three.
  bool is_of_traces = false;
  std::vector<Change> idle;           ///< By cause.
  std::vector<Change> communication;  ///< All of it, its exposed part, and each kind of collective.
  std::vector<Change> operators;      ///< Self CPU time, where neither side has GPU work.
};

/// docs/ci.md has the rules.
Comparison compare(Side base, Side fresh, double threshold);

}  // namespace profrun::analysis
