#pragma once

#include "analysis/compare/change.hpp"
#include "analysis/compare/equal_speed.hpp"

namespace profrun::analysis {

enum class Outcome { pass, regression, undecided };

struct Comparison {
  Outcome outcome = Outcome::undecided;
  std::string message;
  std::vector<std::string> notes;
  double threshold = 0;  ///< A share of the base's step time.
  std::vector<std::string> base_runs;
  std::vector<std::string> fresh_runs;
  std::optional<SpeedChange> speed;  ///< If so, all but `measured` and the kernels allow for it.
  std::optional<Change> measured;    ///< The median step; these are none with too few steps.
  std::optional<Change> median;
  std::optional<Change> mean;
  std::vector<Change> phases;
  std::vector<Change> ranges;   ///< Largest change first.
  std::vector<Change> kernels;  ///< Likewise; empty unless both sides captured some.
};

/// Each side is one or more runs of the same code. docs/ci.md has the rules.
Comparison compare(Side base, Side fresh, double threshold);

}  // namespace profrun::analysis
