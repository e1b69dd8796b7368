#include "stats/run.hpp"

#include <algorithm>
#include <cmath>

namespace profrun::stats {

void MetricStats::add(const protocol::Value& value, const Moment& when) {
  last = value;
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr) return;
  if (!std::isfinite(*number)) {
    if (non_finite++ == 0) first_non_finite = when;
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

void DeviceStats::add(const protocol::Device& reading) {
  constexpr size_t max_xids = 32;
  if (reading.xid) {
    if (xids.size() < max_xids) xids.insert(*reading.xid);
    return;
  }
  problem = reading.problem;
  if (!problem.empty()) return;
  if (reading.ecc_errors) {
    first_ecc_errors = first_ecc_errors ? first_ecc_errors : reading.ecc_errors;
    new_ecc_errors = *reading.ecc_errors - first_ecc_errors.value_or(0);
  }
  ++readings;
  peak_memory = std::max(peak_memory, reading.memory_used);
  total_memory = std::max(total_memory, reading.memory_total);
  if (reading.milliwatts) watts.add(static_cast<double>(*reading.milliwatts) / 1000);
  if (!reading.clock_events) return;
  ++clock_readings;
  const auto events = static_cast<uint64_t>(*reading.clock_events);
  constexpr uint64_t idle = 0x1;
  constexpr uint64_t power_cap = 0x4;
  // A busy GPU runs into its default power limit by design.
  const bool is_limit_lowered =
      reading.limit_milliwatts && reading.limit_milliwatts < reading.default_limit_milliwatts;
  bool has_fault = false;
  // NVML's other reasons do not lower the clock of a busy GPU.
  for (const auto& [bits, reason] : {std::pair<uint64_t, const char*>{power_cap, "power cap"},
                                     {0x8U, "hardware slowdown"},
                                     {0x60U, "thermal"},
                                     {0x80U, "power brake"}}) {
    if ((events & bits) == 0) continue;
    ++throttled[reason];
    if (bits == power_cap && !is_limit_lowered) continue;
    faults.insert(bits == power_cap ? "lowered power limit" : reason);
    has_fault = true;
  }
  if (!reading.megahertz || !reading.max_megahertz || *reading.max_megahertz == 0) return;
  ++timed_readings;
  max_megahertz = *reading.max_megahertz;
  const auto megahertz = static_cast<double>(*reading.megahertz);
  if ((events & idle) == 0) busy_megahertz.add(megahertz);
  if (has_fault) clock_lost += std::max(1 - megahertz / static_cast<double>(max_megahertz), 0.0);
}

std::optional<double> Rank::usable_cores() const {
  if (!facts.cores || !limits.cpu_quota) return facts.cores;
  return std::min(*facts.cores, std::ceil(limits.cpu_quota->cores));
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

std::vector<int> Run::missing_ranks() const {
  std::vector<int> missing;
  for (int rank = 0; is_whole_job && rank < world_size; ++rank) {
    if (!ranks.contains(rank)) missing.push_back(rank);
  }
  return missing;
}

bool Run::has_capture_outside_steps() const {
  return std::ranges::any_of(ranks, [](const auto& rank) {
    return std::ranges::any_of(rank.second.windows, [](const Window& window) {
      return window.is_outside_steps() && !window.trace.empty();
    });
  });
}

bool Run::has_training_steps() const {
  return std::ranges::any_of(
      ranks, [](const auto& rank) { return rank.second.stage(Stage::fit) != nullptr; });
}

int64_t Run::ranks_on(const std::string& host) const {
  return std::ranges::count(ranks, host, [](const auto& rank) { return rank.second.host; });
}

bool Run::has_steps() const {
  return std::ranges::any_of(ranks, [](const auto& rank) { return !rank.second.stages.empty(); });
}

Horizon Run::horizon() const {
  Horizon furthest;
  for (const auto& [number, rank] : ranks) {
    const StageStats* fit = rank.stage(Stage::fit);
    if (fit == nullptr) continue;
    furthest.extend(fit->times.horizon());
    if (fit->host_times) furthest.extend(fit->host_times->horizon());
  }
  return furthest;
}

const Disturbances& Run::disturbances_of(Stage stage) const {
  static const Disturbances none;
  return stage == Stage::fit ? disturbances : none;
}

}  // namespace profrun::stats
