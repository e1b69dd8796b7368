#pragma once

#include <string>
#include <vector>

#include "report/assessment.hpp"
#include "report/document.hpp"

/// The sentences that sum a run up, at the end of the job and at the top of summary.txt.
namespace profrun::report {

/// "2 ranks, 30 steps, 31.2 ms a step (p95 33.0 ms); captured steps 10-19 on ranks 0,1".
std::string headline(const stats::Run& run, const Traces& traces);

/// "wall time 33.0 s: start-up 2.30 s, compiling 26.0 s, steps 4.10 s". Empty without timed steps.
std::string wall_time_line(const analysis::TimeAccount& time);

/// "a step: data 12%, forward 30%, backward 55%, optimizer 3.0%". Empty without phases.
std::string step_split_line(const analysis::PhaseSums& step);

/// Shares of the steps and shares of the wall time do not compare, so each kind is a list of its
/// own. The one with the top finding comes first, and the other gets a heading.
std::vector<analysis::Findings> findings_by_basis(analysis::Findings findings);
std::string basis_heading(const analysis::Findings& group);
std::vector<Block> finding_blocks(const analysis::Diagnosis& diagnosis);

/// Why the job or a gate failed, or why the job had no step. Empty if all went well.
std::vector<std::string> closing_lines(const Assessment& assessment);

/// The closing lines, and the findings.
std::vector<Block> lead_blocks(const Assessment& assessment);

/// The likeliest reason why a run saw no step, and what to do.
std::string why_no_steps(const stats::Run& run);

}  // namespace profrun::report
