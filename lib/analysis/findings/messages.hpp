#pragma once

#include "analysis/findings/rules.hpp"

/// The sentences of a diagnosis. Those of each kind of evidence are in words/.
namespace profrun::analysis::rules {

/// Leaves Finding::seconds to the caller.
Finding finding_of(const Match& match);
std::string all_clear_text(const NoCause& evidence);
/// For slow steps that cost more than the findings explain.
std::string unexplained_text(double cost, const std::optional<Period>& period);
/// Its share is of the steps' samples, or else of all.
std::string top_place_text(const Place& place, bool is_of_steps);
/// The warning that replaces a slowdown that began with a capture.
std::string capture_warning(const Match& slowdown);
/// For the debugging aids that are on, and whose cost is in no finding.
std::vector<std::string> debug_warnings(const stats::Run& run, const Matches& matches);
std::string processor_text(double cost);

}  // namespace profrun::analysis::rules
