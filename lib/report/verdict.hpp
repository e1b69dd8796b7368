#pragma once

#include <string>
#include <vector>

#include "report/assessment.hpp"

/// The sentences that sum a run up, at the end of the job and at the top of summary.txt.
namespace profrun::report {

/// "2 ranks, 30 steps, 31.2 ms a step (p95 33.0 ms); captured steps 10-19 on ranks 0,1".
std::string headline(const stats::Run& run);

/// The findings with their advice, or that there is none, as a block of a text report.
std::string diagnosis_text(const analysis::Diagnosis& diagnosis);

/// Why the job or its gates failed, or why it had no step; empty if none of those.
std::vector<std::string> closing_lines(const Assessment& assessment);

}  // namespace profrun::report
