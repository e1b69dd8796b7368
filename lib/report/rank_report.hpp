#pragma once

#include <string>

#include "report/assessment.hpp"

namespace profrun::report {

/// The text of {stage}-{filename}-{rank}.txt.
std::string rank_report(const Assessment& assessment, int rank, protocol::Stage stage);

}  // namespace profrun::report
