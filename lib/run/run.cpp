#include "run/run.hpp"

#include <algorithm>
#include <cmath>

namespace profrun::run {

void MetricStats::add(const protocol::Value& value) {
  last = value;
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr) return;
  if (!std::isfinite(*number)) {
    ++non_finite;
    return;
  }
  min = finite == 0 ? *number : std::min(min, *number);
  max = finite == 0 ? *number : std::max(max, *number);
  sum += *number;
  ++finite;
}

std::optional<int64_t> StageStats::consumed_samples() const {
  const bool known = steps > 0 && sampled_steps == steps && steps == last_step + 1;
  return known ? std::optional(samples) : std::nullopt;
}

int64_t Rank::rejected_lines() const {
  int64_t lines = 0;
  for (const auto& [kind, rejected] : rejections) lines += rejected.count;
  return lines;
}

const StageStats* Rank::stage(Stage stage) const {
  const auto found = stages.find(stage);
  return found != stages.end() ? &found->second : nullptr;
}

bool Run::has_steps() const {
  return std::ranges::any_of(ranks, [](const auto& rank) { return !rank.second.stages.empty(); });
}

const Disturbances& Run::disturbances_of(Stage stage) const {
  static const Disturbances none;
  return stage == Stage::fit ? disturbances : none;
}

}  // namespace profrun::run
