#pragma once

#include "report/window_traces.hpp"

namespace profrun::gates {

/// A sentence for each way in which the run fails its --strict and --fail-if. Only a job that has
/// ended with status 0 is checked, since a failed job keeps its own status.
std::vector<std::string> failures(const stats::Run& run, const report::Traces& traces);

}  // namespace profrun::gates
