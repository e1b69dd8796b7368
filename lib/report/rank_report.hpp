#pragma once

#include <string>

#include "report/assessment.hpp"

namespace profrun::report {

/// The line of a report whose rank's journal is not whole.
inline constexpr std::string_view partial_journal_notice =
    "The run is incomplete: this is what was recorded so far.\n";

/// The text of {stage}-{filename}-{rank}.txt.
std::string rank_report(const Assessment& assessment, int rank, protocol::Stage stage);

}  // namespace profrun::report
