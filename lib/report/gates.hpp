#pragma once

#include "report/traces.hpp"

namespace profrun::report {

/// A sentence for each way in which the run fails its --strict and --fail-if.
std::vector<std::string> check_gates(const stats::Run& run, const Traces& traces);

}  // namespace profrun::report
