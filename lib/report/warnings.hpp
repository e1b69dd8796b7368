#pragma once

#include "report/assessment.hpp"

/// What a reader must know about how the run was recorded.
namespace profrun::report {

/// What did not go as asked: missing ranks and windows, fallbacks, lost events.
std::vector<std::string> warnings(const Assessment& assessment);
/// The warnings, the notes that were printed while the job ran, and notes too minor to print.
std::vector<std::string> warnings_and_notes(const Assessment& assessment);

/// The slow steps that made --capture-slow open a window.
std::string spell_text(const stats::SlowSpell& spell);

/// What did not go as asked in one window.
std::vector<std::string> window_notes(const stats::Run& run, const stats::Window& window,
                                      const TraceOutcome& outcome);

/// Why a rank has no window.
std::string why_not_captured(const stats::Run& run, int rank);

}  // namespace profrun::report
