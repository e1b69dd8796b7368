#pragma once

#include "report/assessment.hpp"

/// What a reader must know of how the run was recorded.
namespace profrun::report {

/// What did not go as asked: missing ranks and windows, fallbacks, lost events.
std::vector<std::string> warnings(const Assessment& assessment);
/// Those, with the notes that were printed while the job ran, and those that only files have.
std::vector<std::string> remarks(const Assessment& assessment);

std::string spell_text(const stats::SlowSpell& spell);

/// What there is to say of one window, beyond its steps and backend.
std::vector<std::string> window_remarks(const stats::Run& run, const stats::Window& window,
                                        const TraceOutcome& outcome);

/// Why a rank has no window.
std::string why_not_captured(const stats::Run& run, int rank);

}  // namespace profrun::report
