#pragma once

#include <string>

#include "report/traces.hpp"
#include "run/run.hpp"

namespace profrun::report {

/// The text of summary.json, as share/profrun/schema/summary.schema.json describes it.
std::string summary_json(const run::Run& run, const Traces& traces);

}  // namespace profrun::report
