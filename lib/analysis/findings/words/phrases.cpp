#include "analysis/findings/words/phrases.hpp"

#include <fmt/format.h>

#include <cmath>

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

const char* place_noun(const Match& match) {
  if (match.where.empty()) return "that work";
  return match.where.front().is_wrapper ? "that function" : "that line";
}

std::string cheaper_text(const Match& match) {
  if (match.where.empty()) return "make that work cheaper";
  const Place& place = match.where.front();
  const bool is_librarys = place.is_wrapper || (place.text.empty() && !is_users(place.frame));
  return is_librarys ? "do that work once, before training" : "make that line cheaper";
}

void add_period(Words& words, const std::optional<Period>& period) {
  if (!period) return;
  words.message +=
      fmt::format("; {} stalls for {}", period_text(*period), duration_text(period->time));
  words.evidence.push_back({"period", period_text(*period)});
  if (period->steps > 0) words.evidence.push_back({"period_steps", period->steps});
}

std::string on_rank(const GpuTime& gpu) { return gpu.name.empty() ? "" : " on " + gpu.name; }

std::string captured_text(const GpuTime& gpu, double cost) {
  std::string text =
      fmt::format("{} of the {} captured{}{}", duration_text(gpu.time), duration_text(gpu.captured),
                  gpu.lacks_first_step ? " after the first step" : "", on_rank(gpu));
  if (std::abs(gpu.time / gpu.captured - cost) < 0.02) return text;
  return fmt::format("{} ({}, before allowing for the capture's overhead and for other causes)",
                     text, percent_text(gpu.time / gpu.captured));
}

std::vector<Figure> figures_of(const GpuTime& gpu) {
  return {{"time_ms", in_ms(gpu.time)}, {"captured_ms", in_ms(gpu.captured)}};
}

}  // namespace profrun::analysis::rules
