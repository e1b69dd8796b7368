#pragma once

#include "launch/job.hpp"

namespace profrun::launch {

/// The environment of the job's `index`-th process, as NAME=value: ours, the paths to the agent,
/// and with a placement also what torchrun would set.
std::vector<std::string> job_environment(const Job& job, size_t index);

/// A TCP port that nothing on this machine uses at the moment.
int free_port();

}  // namespace profrun::launch
