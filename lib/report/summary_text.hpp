#pragma once

#include <string>

#include "report/traces.hpp"
#include "run/run.hpp"

namespace profrun::report {

/// The text of summary.txt: the ranks side by side.
std::string summary_text(const run::Run& run, const Traces& traces);

/// What `profrun ctl status` shows of a running job.
std::string status_text(const run::Run& run);

}  // namespace profrun::report
