#pragma once

#include <map>
#include <string>

#include "launch/job.hpp"

namespace profrun::launch {

using Environment = std::map<std::string, std::string>;

Environment own_environment();

/// The environment of the job's `index`-th process: `base`, the paths to the agent, and with a
/// placement also what torchrun would set.
Environment job_environment(Environment base, const Job& job, size_t index);

/// A TCP port that nothing on this machine uses at the moment.
int free_port();

}  // namespace profrun::launch
