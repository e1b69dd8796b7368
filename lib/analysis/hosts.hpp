#pragma once

#include <string>
#include <vector>

#include "stats/run.hpp"

namespace profrun::analysis {

/// The hosts of these ranks, by their names for the scheduler, if they stand out: they are no more
/// than half of the job's hosts, and few enough to list. Otherwise none.
std::vector<std::string> hosts_that_stand_out(const stats::Run& run, const std::vector<int>& ranks);

/// "This was on the host gpu07." With `may_be_at_fault`, it goes on to how Slurm can avoid them.
std::string hosts_sentence(const std::vector<std::string>& hosts, bool may_be_at_fault);

}  // namespace profrun::analysis
