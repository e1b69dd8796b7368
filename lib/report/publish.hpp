#pragma once

#include "report/assessment.hpp"

namespace profrun::report {

/// Writes the ranks' reports, and then, for a whole job, the summaries. Throws if one cannot be
/// written.
void write_reports(const Assessment& assessment, const run::Directory& directory);

}  // namespace profrun::report
