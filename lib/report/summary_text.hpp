#pragma once

#include <string>

#include "report/assessment.hpp"

namespace profrun::report {

/// The text of summary.txt: the ranks side by side.
std::string summary_text(const Assessment& assessment);

/// What `profrun ctl status` shows of a running job.
std::string status_text(const stats::Run& run);

}  // namespace profrun::report
