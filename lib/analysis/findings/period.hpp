#pragma once

#include <functional>

#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {

/// The period with which `time` stands out on some rank, if it has one that explains `least`
/// seconds a step or more.
std::optional<Period> period_of(const TimeTable& table,
                                const std::function<double(const Cell&)>& time, double least);
inline std::optional<Period> period_of(const TimeTable& table, Part part, double least) {
  return period_of(table, [part](const Cell& cell) { return cell[part]; }, least);
}

}  // namespace profrun::analysis::rules
