#pragma once

#include <functional>

#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {

/// The period with which `time` stands out on some rank, if it has one that explains `least`
/// seconds a step or more.
std::optional<Period> period_of(const JobProfile& job,
                                const std::function<double(const StepRecord&)>& time, double least);

}  // namespace profrun::analysis::rules
