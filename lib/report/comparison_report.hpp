#pragma once

#include "analysis/compare/comparison.hpp"

/// The outputs of `profrun compare`.
namespace profrun::report {

std::string comparison_text(const analysis::Comparison& comparison);
std::string comparison_markdown(const analysis::Comparison& comparison);
/// As share/profrun/schema/compare.schema.json describes it.
std::string comparison_json(const analysis::Comparison& comparison);

}  // namespace profrun::report
