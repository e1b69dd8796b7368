#pragma once

#include "report/traces.hpp"

namespace profrun::report {

/// Writes the ranks' reports, and then, for a whole job, the summaries. Throws if one cannot be
/// written.
void write_reports(const run::Run& run, const Traces& traces, const run::Directory& directory);

}  // namespace profrun::report
