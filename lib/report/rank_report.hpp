#pragma once

#include <string>

#include "report/traces.hpp"
#include "run/run.hpp"

namespace profrun::report {

/// The text of {stage}-{filename}-{rank}.txt.
std::string rank_report(const run::Run& run, int rank, protocol::Stage stage, const Traces& traces);

}  // namespace profrun::report
