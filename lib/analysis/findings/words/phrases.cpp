#include "analysis/findings/words/phrases.hpp"

#include <fmt/format.h>

namespace profrun::analysis::rules {

std::string part_name(const Difference& difference) {
  const auto& part = difference.part;
  if (const auto* range = std::get_if<std::string>(&part)) return name_text(*range);
  if (const auto* phase = std::get_if<Phase>(&part))
    return std::string(*phase == Phase::wait ? "wait for other ranks" : protocol::name_of(*phase));
  return std::get<Difference::Unnamed>(part) == Difference::Unnamed::whole_step
             ? "work"
             : "time outside the phases";
}

std::string growth_text(const SlowSteps& steps, const std::vector<int>& ranks) {
  if (!steps.growth) return "";
  return fmt::format("; on {}, the {} went from {} to {}", ranks_text(ranks),
                     part_name(*steps.growth), duration_text(steps.growth->elsewhere),
                     duration_text(steps.growth->here));
}

std::string period_text(const Period& period) {
  return period.steps == 0 ? "each epoch's first batch"
                           : fmt::format("every {} step", ordinal_text(period.steps));
}

std::string spending_text(const std::vector<int>& ranks, double time, double step_time) {
  return fmt::format("{} {} {} of a {} step", ranks_text(ranks),
                     ranks.size() == 1 ? "spends" : "spend", duration_text(time),
                     duration_text(step_time));
}

void add_period(Words& words, const std::optional<Period>& period) {
  if (!period) return;
  words.message +=
      fmt::format("; {} stalls for {}", period_text(*period), duration_text(period->time));
  words.evidence.push_back({"period", period_text(*period)});
  if (period->steps > 0) words.evidence.push_back({"period_steps", period->steps});
}

}  // namespace profrun::analysis::rules
