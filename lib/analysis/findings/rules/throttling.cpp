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
std::optional<Proposal> throttling(const Input& input, const TimeTable& table) {
  const std::map<int64_t, double> usual = usual_clocks(input.run);
  RankGroup group;
  Throttling evidence;
  std::vector<double> lost(table.ranks.size());
  for (size_t index = 0; index < lost.size(); ++index) {
    const auto rank = input.run.ranks.find(table.ranks[index].number.value_or(-1));
    if (rank == input.run.ranks.end() || rank->second.device.timed_readings == 0) continue;
    const stats::DeviceStats& device = rank->second.device;
    const double to_faults = device.clock_lost / static_cast<double>(device.timed_readings);
    const double peers = device.busy_megahertz.finite > 0 ? usual.at(device.max_megahertz) : 0;
    const double to_peers = peers > 0 ? 1 - device.busy_megahertz.mean() / peers : 0;
    const bool has_faults = to_faults >= min_cost;
    if (std::max(to_faults, to_peers) < min_cost) continue;
    lost[index] = has_faults ? to_faults : to_peers;
    group.push_back(&table.ranks[index]);
    evidence.faults.insert(device.faults.begin(), device.faults.end());
    if (lost[index] <= evidence.clock_lost) continue;
    evidence.clock_lost = lost[index];
    evidence.is_against_peers = !has_faults;
    evidence.readings = device.timed_readings;
  }
  if (group.empty()) return std::nullopt;
  const auto at_full_clock = [lost](Row& row) {
    for (Cell& cell : row.cells) cell[Part::model] *= static_cast<float>(1 - lost[cell.rank]);
  };
  return Proposal{at_full_clock, {numbers_of(group), 0, evidence}};
}

}  // namespace profrun::analysis::rules
