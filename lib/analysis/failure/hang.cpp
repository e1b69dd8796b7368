#include "analysis/failure/hang.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "analysis/failure/current_step.hpp"

namespace profrun::analysis {
namespace {

using protocol::RankSet;

/// In a collective, or in a backward pass, which ends in one.
bool waits_for_others(const StackFrame& innermost) {
  return innermost.is_in("torch/distributed/") || innermost.is_in("torch/nn/parallel/") ||
         innermost.is_in("torch/autograd/");
}

/// Where a rank may wait for others though its record shows nothing, as in gloo's recv(). A rank
/// that makes a new process group in the middle of training is more likely to be the odd one.
bool is_in_unrecorded_wait(const StackFrame& innermost) {
  return innermost.is_in("torch/distributed/") && innermost.function != "_new_process_group_helper";
}

/// Ranks with the same stack, condition and recorded state.
struct RankGroup {
  Stack stack;
  std::string condition;
  RecordedState state;
  std::vector<int> ranks;
  int64_t step = INT64_MAX;  ///< Of the rank that is furthest behind.
  bool is_done = false;      ///< They have exited, and the hang has another explanation.

  [[nodiscard]] bool waits() const {
    if (!condition.empty()) return false;
    if (state.is_pending) return state.is_blocked();
    if (stack.empty()) return false;
    return state.is_recorded ? is_in_unrecorded_wait(stack.front())
                             : waits_for_others(stack.front());
  }
  /// The group with the least key is the odd one. In order of weight: it cannot go on, waits for no
  /// one, is awaited, is the smallest, and is furthest behind.
  [[nodiscard]] auto sort_key() const {
    return std::tuple(is_done, condition.empty(), state.is_blocked(), waits(), !state.is_root,
                      ranks.size(), step);
  }
};

/// The odd group comes first.
std::vector<RankGroup> groups_of(const HangEvidence& evidence, const stats::Run& run) {
  std::map<int, Stack> stacks = evidence.stacks;
  for (const auto& [rank, stats] : run.ranks) stacks.try_emplace(rank);
  RankConditions conditions = evidence.conditions;
  std::vector<RankGroup> groups;
  for (const auto& [rank, stack] : stacks) {
    const RankGroup own{stack, conditions[rank], evidence.graph.state_of(rank)};
    auto group = std::ranges::find_if(groups, [&](const RankGroup& each) {
      return each.stack == own.stack && each.condition == own.condition && each.state == own.state;
    });
    if (group == groups.end()) group = groups.insert(group, own);
    group->ranks.push_back(rank);
    group->step = std::min(group->step, current_step(run, rank).value_or(0));
  }
  const bool one_waits_for_nobody = std::ranges::any_of(
      groups, [](const RankGroup& each) { return each.condition != has_exited && !each.waits(); });
  for (RankGroup& group : groups)
    group.is_done = group.condition == has_exited && one_waits_for_nobody;
  std::ranges::stable_sort(groups, {}, &RankGroup::sort_key);
  return groups;
}

std::string place_of(const RankGroup& group, const HangEvidence& evidence) {
  if (!group.condition.empty())
    return (group.ranks.size() == 1 ? "as it " : "as each ") + group.condition;
  if (group.stack.empty()) return "without a Python stack";
  const StackFrame& frame = user_frame(group.stack);
  const std::string source = evidence.source_line(frame);
  return fmt::format("at {}:{} in {}{}", frame.file, frame.line, frame.function,
                     source.empty() ? "" : ": " + source);
}

std::string describe(const RecordedWait& wait) {
  return fmt::format(
      "{} {} for {} in {}:{} of process group {}", RankSet::of(wait.waiters).phrase(),
      wait.waiters.size() == 1 ? "waits" : "wait", RankSet::of(wait.awaited).phrase(),
      wait.group.backend, wait.operation, wait.group.name);
}

/// Sets the conclusion and the odd rank.
void conclude(const std::vector<RankGroup>& groups, bool is_whole_job, HangDiagnosis& diagnosis) {
  const RankGroup& first = groups.front();
  const std::string who = RankSet::of(first.ranks).phrase();
  const char* verb = first.ranks.size() == 1 ? "is" : "are";
  const std::string& place = diagnosis.place;
  const bool awaits_other_nodes = first.waits() && !is_whole_job;
  if (groups.size() == 1 && !first.condition.empty()) {
    diagnosis.conclusion = fmt::format("{} cannot go on, {}", who, place);
  } else if (groups.size() == 1 || (awaits_other_nodes && first.state.is_blocked())) {
    if (first.stack.empty()) return;
    diagnosis.conclusion = fmt::format("{} {} {}{}", who, verb, place,
                                       awaits_other_nodes ? "; look at the other nodes" : "");
  } else if (first.sort_key() != groups[1].sort_key()) {
    diagnosis.odd_rank = first.ranks.front();
    diagnosis.conclusion = fmt::format("{} {} the odd one out, {}", who, verb, place);
  } else if (first.state.is_root) {
    std::vector<int> awaited;
    for (const RankGroup& group : groups) {
      if (group.state.is_root)
        awaited.insert(awaited.end(), group.ranks.begin(), group.ranks.end());
    }
    diagnosis.odd_rank = first.ranks.front();
    diagnosis.conclusion = fmt::format("the others wait for {}; {} {} {}",
                                       RankSet::of(awaited).phrase(), who, verb, place);
  } else {
    diagnosis.conclusion = "the ranks are in different places, and none stands out";
  }
}

}  // namespace

HangDiagnosis diagnose_hang(const HangEvidence& evidence, const stats::Run& run) {
  const std::vector<RankGroup> groups = groups_of(evidence, run);
  HangDiagnosis diagnosis{.conclusion = "no rank has a Python stack to show"};
  // The odd one comes last, next to the conclusion.
  for (const RankGroup& group : groups | std::views::reverse) {
    const std::string who =
        fmt::format("{}, at step {}", RankSet::of(group.ranks).phrase(), group.step);
    const std::string instead = group.condition.empty() ? "no Python stack" : group.condition;
    diagnosis.lines.push_back(group.stack.empty() ? fmt::format("{}: {}", who, instead)
                                                  : who + " (most recent call last):");
    for (const StackFrame& frame : group.stack | std::views::reverse) {
      diagnosis.lines.push_back(
          fmt::format("  File \"{}\", line {}, in {}", frame.file, frame.line, frame.function));
    }
  }
  for (const RecordedWait& wait : evidence.graph.waits) diagnosis.waits.push_back(describe(wait));
  if (groups.empty()) return diagnosis;

  diagnosis.place = place_of(groups.front(), evidence);
  diagnosis.waits_for_others = groups.front().waits();
  conclude(groups, run.is_whole_job, diagnosis);
  return diagnosis;
}

store::Failure hang_failure(const HangDiagnosis& diagnosis, const std::string& silence,
                            const Blame& blame, const stats::Run& run, store::Time now) {
  const int rank = diagnosis.odd_rank.value_or(run.ranks.empty() ? 0 : run.ranks.begin()->first);
  if (auto raised = blame.exception_of(rank, run)) {
    raised->details.push_back("it did not exit, and the job hung, with " + silence);
    return *raised;
  }
  return {.rank = rank,
          .reason = "hang",
          .message = fmt::format("the job hung, with {}: {}", silence, diagnosis.conclusion),
          .details = diagnosis.waits,
          .is_consequence = diagnosis.waits_for_others,
          .place = diagnosis.place,
          .gave_up_at = now};
}

}  // namespace profrun::analysis
