#pragma once

#include "analysis/findings/rules.hpp"

/// All the words of a diagnosis.
namespace profrun::analysis::rules {

Finding finding_of(const Match& match);
std::string all_clear_text(const NoCause& evidence);
/// The warning that replaces a slowdown that began with a capture.
std::string capture_warning(const Match& slowdown);
std::string processor_text(double cost);

}  // namespace profrun::analysis::rules
