#pragma once

#include <string>
#include <vector>

#include "stats/run.hpp"

namespace profrun::report {

/// What happened, in one line.
std::string message_of(const store::Failure& failure);
/// The traceback, the other ranks that failed, and who waited for whom.
std::vector<std::string> details_of(const store::Failure& failure);

/// The message, the details, and last the cause, so that the end of a log is enough to act on.
std::vector<std::string> failure_lines(const store::Failure& failure);

/// The hosts of the ranks at fault, if they stand out among the job's.
std::vector<std::string> failed_hosts(const stats::Run& run);
/// As above, with a line on those hosts. None if the run has not failed.
std::vector<std::string> failure_lines(const stats::Run& run);

}  // namespace profrun::report
