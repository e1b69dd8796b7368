#pragma once

#include <string>
#include <vector>

#include "stats/run.hpp"

namespace profrun::report {

/// The message, the details, and last the cause, so that the end of a log is enough to act on.
std::vector<std::string> failure_lines(const store::Failure& failure);

/// The hosts of the ranks at fault, if they stand out among the job's.
std::vector<std::string> failed_hosts(const stats::Run& run);
/// As above, with a line on those hosts. None if the run has not failed.
std::vector<std::string> failure_lines(const stats::Run& run);

}  // namespace profrun::report
