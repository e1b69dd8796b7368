#pragma once

#include "analysis/rank_status.hpp"
#include "stats/run.hpp"

/// The parts of what `profrun ctl status` shows. Each has a bounded number of whole lines.
namespace profrun::report {

std::vector<analysis::RankStatus> rank_statuses(const stats::Run& run);

/// The first line, which names the run.
std::string running_text(const store::Header& header);
/// The size and the pace of the job.
std::string job_text(const std::vector<analysis::RankStatus>& ranks, size_t hosts);
/// A line for each rank of a small job. For a large one: all ranks together, and those that differ.
std::string ranks_status_text(const std::vector<analysis::RankStatus>& ranks);
/// The costliest findings so far, and the ranks that work longest.
std::string findings_so_far_text(const stats::Run& run);

}  // namespace profrun::report
