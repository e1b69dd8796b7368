#include "analysis/failure/hang_evidence.hpp"

#include <algorithm>

#include "analysis/failure/current_step.hpp"

namespace profrun::analysis {
namespace {

/// In a collective, or in a backward pass, which ends in one.
bool waits_for_others(const Frame& innermost) {
  return innermost.is_in("torch/distributed/") || innermost.is_in("torch/nn/parallel/") ||
         innermost.is_in("torch/autograd/");
}

/// Where a rank may wait for others though its record shows nothing, as in gloo's recv(). A rank
/// that makes a new process group in the middle of training is more likely to be the odd one.
bool is_in_unrecorded_wait(const Frame& innermost) {
  return innermost.is_in("torch/distributed/") && innermost.function != "_new_process_group_helper";
}

/// Once all ranks have issued a collective, the recorder cannot say whose GPU has not come to it.
/// The stamps can: the others' GPUs are in their waits.
void blame_working_devices(HangEvidence& evidence) {
  WaitGraph& graph = evidence.graph;
  const auto is_waiting = [](const auto& each) {
    return each.second == DeviceState::awaiting_peers;
  };
  if (!graph.roots.empty() || !graph.deadlock.empty() ||
      std::ranges::none_of(evidence.devices, is_waiting))
    return;
  for (const auto& [rank, device] : evidence.devices) {
    if (device == DeviceState::working) graph.roots.insert(rank);
  }
}

}  // namespace

void add_answers(std::map<int, RankAnswer> answers, HangEvidence& evidence) {
  FlightRecords records;
  FlightRecords counts;
  for (auto& [rank, answer] : answers) {
    if (answer.loader) evidence.loaders[rank] = *answer.loader;
    evidence.devices[rank] = answer.device;
    if (!answer.record) continue;
    FlightRecord& record = (answer.has_only_counts ? counts : records)[rank] =
        std::move(*answer.record);
    if (evidence.gave_up.contains(rank)) reopen_latest_collective(record);
  }
  if (records.empty()) {
    reopen_collectives_of_leaders(counts);
    records = std::move(counts);
  } else {
    // The recorder is on, so these ranks have issued nothing yet.
    for (const auto& [rank, record] : counts) records[rank];
  }
  evidence.graph = wait_graph(records);
  blame_working_devices(evidence);
}

bool RankGroup::waits() const {
  if (!condition.empty()) return false;
  if (state.is_pending && (state.is_blocked() || !has_given_up)) return state.is_blocked();
  if (has_given_up) return true;
  if (stack.empty()) return false;
  return state.is_recorded ? is_in_unrecorded_wait(stack.front()) : waits_for_others(stack.front());
}

std::vector<RankGroup> groups_of(const HangEvidence& evidence, const stats::Run& run) {
  std::map<int, Stack> stacks = evidence.stacks;
  for (const auto& [rank, stats] : run.ranks) stacks.try_emplace(rank);
  for (const auto& [rank, condition] : evidence.conditions) stacks.try_emplace(rank);
  RankConditions conditions = evidence.conditions;
  for (const int rank : evidence.gave_up) conditions.erase(rank);
  std::vector<RankGroup> groups;
  for (const auto& [rank, stack] : stacks) {
    const RankGroup own{stack, conditions[rank], evidence.graph.state_of(rank),
                        evidence.gave_up.contains(rank)};
    auto group = std::ranges::find_if(groups, [&](const RankGroup& each) {
      return each.stack == own.stack && each.condition == own.condition &&
             each.state == own.state && each.has_given_up == own.has_given_up;
    });
    if (group == groups.end()) group = groups.insert(group, own);
    group->ranks.push_back(rank);
    group->step = std::min(group->step, current_step(run, rank).value_or(0));
  }
  const bool one_waits_for_nobody = std::ranges::any_of(
      groups, [](const RankGroup& each) { return !each.condition.has_exited() && !each.waits(); });
  for (RankGroup& group : groups)
    group.is_done = group.condition.has_exited() && one_waits_for_nobody;
  std::ranges::stable_sort(groups, {}, &RankGroup::sort_key);
  return groups;
}

}  // namespace profrun::analysis
