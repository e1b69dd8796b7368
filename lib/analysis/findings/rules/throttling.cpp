#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {
namespace {

/// The upper median of the busy clock, for each model of GPU as told by its maximum clock.
std::map<int64_t, double> usual_clocks(const stats::Run& run) {
  std::map<int64_t, std::vector<double>> clocks;
  for (const auto& [number, rank] : run.ranks) {
    const stats::DeviceStats& device = rank.device;
    if (device.busy_megahertz.finite > 0)
      clocks[device.max_megahertz].push_back(device.busy_megahertz.mean());
  }
  std::map<int64_t, double> usual;
  for (auto& [model, megahertz] : clocks) {
    std::ranges::sort(megahertz);
    usual[model] = megahertz[megahertz.size() / 2];
  }
  return usual;
}

}  // namespace

/// A GPU's clock is held down by heat, a brake or a lowered power limit, or is below that of its
/// peers. A GPU at its default power cap, like all the others, is healthy.
Matches throttling(const Input& input) {
  const std::map<int64_t, double> usual = usual_clocks(input.run);
  std::vector<int> ranks;
  Throttling evidence;
  double cost = 0;
  for (const auto& [number, rank] : input.run.ranks) {
    const stats::DeviceStats& device = rank.device;
    if (device.timed_readings == 0) continue;
    const double to_faults = device.clock_lost / static_cast<double>(device.timed_readings);
    const double peers = device.busy_megahertz.finite > 0 ? usual.at(device.max_megahertz) : 0;
    const double to_peers = peers > 0 ? 1 - device.busy_megahertz.mean() / peers : 0;
    const bool has_faults = to_faults >= min_cost;
    const double lost = has_faults ? to_faults : to_peers;
    if (lost < min_cost) continue;
    ranks.push_back(number);
    evidence.faults.insert(device.faults.begin(), device.faults.end());
    if (lost <= cost) continue;
    cost = lost;
    evidence.is_against_peers = !has_faults;
    evidence.readings = device.timed_readings;
  }
  if (ranks.empty()) return {};
  return {{ranks, cost, evidence}};
}

}  // namespace profrun::analysis::rules
