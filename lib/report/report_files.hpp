#pragma once

#include "report/assessment.hpp"

namespace profrun::report {

/// Whether the directory's reports say more than `run` can, because a journal has been cut, damaged
/// or deleted since they were written.
bool has_better_reports(const store::Directory& directory, const stats::Run& run);

/// Writes the ranks' reports, and then, for a whole job, the summaries. Throws if one cannot be
/// written.
void write_reports(const Assessment& assessment, const store::Directory& directory);

}  // namespace profrun::report
