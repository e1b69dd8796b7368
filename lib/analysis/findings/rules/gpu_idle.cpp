#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {
namespace {

/// `cost` is that of all the causes in the finding.
Places places_of(const GpuUse& use, IdleCause cause, double cost) {
  Places places;
  for (const IdleSource& source : use.idle_sources) {
    if (cause_of(source.reason) != cause || source.place.file.empty()) continue;
    const auto same = std::ranges::find(places, source.place, &Place::frame);
    (same != places.end() ? *same : places.emplace_back(source.place)).share +=
        use.idle_costs[cause] / cost * Seconds(source.time).count() / use.idle[cause];
  }
  std::ranges::stable_sort(places, std::greater(), &Place::share);
  // A line that has little of the time would only mislead.
  if (!places.empty() && places.front().share < use.idle_costs[cause] / cost / 10) return {};
  return places;
}

}  // namespace

/// The evidence is that of the GPU that is idle for longest.
std::optional<Proposal> without_captured_idling(const TimeTable& table, Part part) {
  RankGroup group;
  for (const TableRank& rank : table.ranks) {
    if (rank.gpu && rank.mean[part] > min_cost * table.step_time) group.push_back(&rank);
  }
  const auto worst =
      std::ranges::max_element(group, {}, [&](const TableRank* rank) { return rank->mean[part]; });
  if (worst == group.end()) return std::nullopt;
  const GpuUse use = (*worst)->gpu.value_or(GpuUse{});
  GpuIdle evidence{
      .idle = use.part(0), .launches = use.launches, .may_be_overhead = use.may_be_overhead};
  double cost = 0;
  double most = 0;
  for (const IdleCause cause : idle_causes) {
    const bool is_loading = cause == IdleCause::data && use.idle_costs[cause] >= min_cost;
    if (is_loading != (part == Part::data)) continue;
    evidence.idle.time += evidence.times[cause] = use.idle[cause];
    cost += use.idle_costs[cause];
    if (use.idle_costs[cause] > most)
      std::tie(most, evidence.cause) = std::pair(use.idle_costs[cause], cause);
  }
  const auto source =
      std::ranges::find(use.idle_sources, evidence.cause,
                        [](const IdleSource& each) { return cause_of(each.reason); });
  if (source != use.idle_sources.end()) evidence.source = *source;
  if (use.longest_gap != nullptr && evidence.cause == IdleCause::other)
    evidence.longest_gap = *use.longest_gap;
  return Proposal{shrink(part),
                  {numbers_of(group), 0, evidence, places_of(use, evidence.cause, cost)}};
}

std::optional<Proposal> gpu_idle(const Input& input, const TimeTable& table) {
  if (!input.captures.empty()) return without_captured_idling(table, Part::gpu_idle);
  const RankGroup group = table.ranks_with(Part::gpu_idle);
  if (group.empty()) return std::nullopt;
  // The ranks that wait for the slowest host are held up by their own almost as much.
  RankGroup all;
  for (const TableRank& rank : table.ranks) {
    if (rank.mean[Part::gpu_idle] > 0) all.push_back(&rank);
  }
  return Proposal{
      shrink(Part::gpu_idle),
      {numbers_of(all), 0, SlowLaunching{mean_of(group, Part::gpu_idle), input.job.step_time}},
      min_overhead_cost};
}

}  // namespace profrun::analysis::rules
