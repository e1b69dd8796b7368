#pragma once

#include "report/assessment.hpp"

namespace profrun::report {

/// Whether the reports there say more than `run` can, because a journal has since been cut, damaged
/// or deleted.
bool has_better_reports(const store::Directory& directory, const stats::Run& run);

/// Writes the ranks' reports, and then, for a whole job, the summaries. Throws if one cannot be
/// written.
void write_reports(const Assessment& assessment, const store::Directory& directory);

}  // namespace profrun::report
