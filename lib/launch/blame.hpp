#pragma once

#include "launch/children.hpp"
#include "launch/job.hpp"

namespace profrun::launch {

/// The job's exit status, and which rank caused it.
run::Ending blame(const run::Run& run, const std::vector<Children::Exit>& failures);

/// For a command that could not be started, with the status that a shell would give.
run::Ending failure_to_start(const Job& job, int rank, std::error_code error);

}  // namespace profrun::launch
