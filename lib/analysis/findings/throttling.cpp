#include "analysis/findings/throttling.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {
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

std::string advice_for(const std::set<std::string>& faults) {
  if (faults.empty()) {
    return "Compare its clocks, power limit and temperature with a peer's (nvidia-smi -q -d "
           "CLOCK,POWER,TEMPERATURE), and keep the job off that GPU until they agree.";
  }
  if (faults == std::set<std::string>{"lowered power limit"}) {
    return "The power limit is below the default (nvidia-smi -q -d POWER): have it raised.";
  }
  return "Have the cooling and the power supply checked (nvidia-smi -q -d "
         "TEMPERATURE,PERFORMANCE), and keep the job off that GPU until then.";
}

}  // namespace

std::optional<Finding> throttling(const stats::Run& run) {
  const std::map<int64_t, double> usual = usual_clocks(run);
  std::vector<int> ranks;
  std::set<std::string> faults;
  const stats::DeviceStats* worst = nullptr;
  const char* standard = "";
  double cost = 0;
  for (const auto& [number, rank] : run.ranks) {
    const stats::DeviceStats& device = rank.device;
    if (device.timed_readings == 0) continue;
    const double to_faults = device.clock_lost / static_cast<double>(device.timed_readings);
    const double peers = device.busy_megahertz.finite > 0 ? usual.at(device.max_megahertz) : 0;
    const double to_peers = peers > 0 ? 1 - device.busy_megahertz.mean() / peers : 0;
    const bool has_faults = to_faults >= least_cost;
    const double lost = has_faults ? to_faults : to_peers;
    if (lost < least_cost) continue;
    ranks.push_back(number);
    faults.insert(device.faults.begin(), device.faults.end());
    if (lost <= cost) continue;
    cost = lost;
    worst = &device;
    standard = has_faults ? "its maximum" : "that of its peers";
  }
  if (worst == nullptr) return std::nullopt;
  return Finding{
      Cause::throttling, ranks, cost,
      fmt::format(
          "throttling{} costs up to {} of the run: on {}, it held the GPU's clock as much "
          "below {}, over {}",
          faults.empty() ? "" : " (" + sys::joined({faults.begin(), faults.end()}, ", ") + ")",
          percent_text(cost), ranks_text(ranks), standard,
          sys::counted(worst->timed_readings, "reading")),
      advice_for(faults)};
}

}  // namespace profrun::analysis
