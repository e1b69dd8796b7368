#pragma once

#include "analysis/compare/comparison.hpp"

namespace profrun::analysis {

struct Evidence {
  Change median;
  Change mean;
  double contention;  ///< The most that it cost any run.
  bool ended_well;    ///< All of the new runs.
};

/// The outcome of a comparison whose tables are filled in, and the sentence that explains it.
std::pair<Outcome, std::string> judge(const Comparison& result, const Evidence& evidence);

/// "median step is 20% slower (+/-3%), from 100 ms to 120 ms".
std::string change_text(const Change& change);

}  // namespace profrun::analysis
