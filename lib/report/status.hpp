#pragma once

#include <string>

#include "stats/run.hpp"

namespace profrun::report {

/// What `profrun ctl status` shows of a running job.
std::string status_text(const stats::Run& run);

}  // namespace profrun::report
