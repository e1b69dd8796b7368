#pragma once

#include "report/assessment.hpp"

/// What a launcher prints when the job has ended. Between the two it says where the reports are.
namespace profrun::app {

/// The pace, the wall time, the findings and the warnings of a whole job.
void print_verdict(const report::Assessment& assessment);
/// Why the job or a gate failed, if one did.
void print_failure(const report::Assessment& assessment);

}  // namespace profrun::app
