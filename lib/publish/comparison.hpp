#pragma once

#include "analysis/compare/comparison.hpp"

namespace profrun::publish {

/// Each path is a run, a folder of runs, a trace or a folder of traces.
analysis::Comparison compare_paths(const std::string& base, const std::string& fresh,
                                   double threshold);

}  // namespace profrun::publish
