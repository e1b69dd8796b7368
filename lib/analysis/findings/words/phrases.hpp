#pragma once

#include "analysis/findings/rules.hpp"
#include "analysis/wording.hpp"

/// Phrases that several findings share.
namespace profrun::analysis::rules {

/// "backward", "time outside the phases", or the name of a range.
std::string part_name(const Difference& difference);
/// "; on rank 3, the forward went from 10.0 ms to 20.0 ms", or nothing.
std::string growth_text(const SlowSteps& steps, const std::vector<int>& ranks);
/// "every 16th step" or "each epoch's first batch".
std::string period_text(const Period& period);
/// "ranks 0,1 spend 21.0 ms of a 220 ms step".
std::string spending_text(const std::vector<int>& ranks, double time, double step_time);

/// What advice calls the first place: "that line", "that function", or "that work" without one.
const char* place_noun(const Match& match);
/// "make that line cheaper", or what to do instead where the first place is a library's.
std::string cheaper_text(const Match& match);

/// " on rank 3", or nothing.
std::string on_rank(const GpuTime& gpu);
/// "9 ms of the 90 ms captured on rank 3". If the cost is not that share, it says why.
std::string captured_text(const GpuTime& gpu, double cost);
std::vector<Figure> figures_of(const GpuTime& gpu);

/// Adds the period, if there is one, to the message and the evidence.
void add_period(Words& words, const std::optional<Period>& period);
inline double in_ms(double seconds) { return seconds * 1e3; }

}  // namespace profrun::analysis::rules
