#pragma once

#include "analysis/compare/comparison.hpp"

namespace profrun::analysis {

/// The outcome of a comparison whose tables are filled in, and the sentence that explains it. A
/// side's contention is the largest share that a busy host cost any of its runs.
std::pair<Outcome, std::string> judge(const Comparison& result, const Change& typical,
                                      const Change& average, double base_contention = 0,
                                      double fresh_contention = 0);

/// "median step is 20% slower (+/-3%), from 100 ms to 120 ms".
std::string change_text(const Change& change);

}  // namespace profrun::analysis
