#pragma once

#include "analysis/compare/comparison.hpp"

namespace profrun::analysis {

struct VerdictInput {
  Change median;
  Change mean;
  double base_contention = 0;  ///< The largest share that a busy host cost any run of the side.
  double fresh_contention = 0;
};

/// The outcome of a comparison whose tables are filled in, and the sentence that explains it.
std::pair<Outcome, std::string> judge(const Comparison& result, const VerdictInput& input);

/// "median step is 20% slower (+/-3%), from 100 ms to 120 ms".
std::string change_text(const Change& change);

}  // namespace profrun::analysis
