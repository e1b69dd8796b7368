#pragma once

#include <optional>

#include "analysis/findings/finding.hpp"
#include "analysis/findings/job_profile.hpp"

namespace profrun::analysis {

struct Slowdown {
  Finding finding;
  int64_t last_fast_step;
  int64_t first_slow_step;
};

/// Steps that have become slower, suddenly or by degrees, and are so to the end.
std::optional<Slowdown> slowdown(const JobProfile& job);

/// Describes the costliest stretch of slow steps, wherever it lies. One that passed is no finding.
std::optional<std::string> slow_spell(const JobProfile& job);

}  // namespace profrun::analysis
