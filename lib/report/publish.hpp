#pragma once

#include "report/traces.hpp"

namespace profrun::report {

/// Writes every report of the run, summary.json last. Throws if one cannot be written.
void write_reports(const run::Run& run, const Traces& traces, const run::Directory& directory);

}  // namespace profrun::report
