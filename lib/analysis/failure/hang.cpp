#include "analysis/failure/hang.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/to_vector.hpp"
#include "analysis/wording.hpp"
#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

using protocol::RankSet;

constexpr const char* no_stacks = "no rank has a Python stack to show";

std::string place_text_of(const DescribedGroup& described) {
  const RankGroup& group = described.group;
  if (!group.condition.empty())
    return (group.ranks.size() == 1 ? "as it " : "as each ") + group.condition.text();
  if (group.stack.empty()) return "without a Python stack";
  const Frame& frame = user_frame(group.stack);
  return fmt::format("at {}:{} in {}{}", frame.file, frame.line, frame.function,
                     described.source.empty() ? "" : ": " + described.source);
}

void add_frames(const Stack& stack, std::vector<std::string>& lines) {
  for (const Frame& frame : stack | std::views::reverse)
    lines.push_back(
        fmt::format("  File \"{}\", line {}, in {}", frame.file, frame.line, frame.function));
}

DescribedGroup describe(const RankGroup& group, const HangEvidence& evidence) {
  DescribedGroup described{group};
  if (!group.stack.empty()) described.source = evidence.source_line(user_frame(group.stack));
  const auto helpers = evidence.helpers.find(group.ranks.front());
  if (helpers == evidence.helpers.end()) return described;
  for (const Helper& helper : awaited_helpers(group.stack, helpers->second)) {
    described.helper_lines.push_back(
        fmt::format("a {} that rank {} waits for (most recent call last):",
                    helper.is_process ? "process" : "thread", helpers->first));
    add_frames(helper.stack, described.helper_lines);
  }
  return described;
}

void add_stacks(const DescribedGroup& described, std::vector<std::string>& lines) {
  const RankGroup& group = described.group;
  const std::string who = fmt::format(
      "{}, at step {}", sys::shortened(RankSet::of(group.ranks).phrase(), 400), group.step);
  const std::string instead = group.condition.empty() ? "no Python stack" : group.condition.text();
  lines.push_back(group.stack.empty() ? fmt::format("{}: {}", who, instead)
                                      : who + " (most recent call last):");
  add_frames(group.stack, lines);
  lines.insert(lines.end(), described.helper_lines.begin(), described.helper_lines.end());
}

/// Ranks of several launchers that are alike, by their first launcher's description.
std::vector<DescribedGroup> alike_groups(const std::vector<HangDiagnosis>& launchers) {
  using Key = std::tuple<Stack, Condition, bool, bool>;
  std::map<Key, DescribedGroup> by_key;
  for (const HangDiagnosis& launcher : launchers) {
    for (const DescribedGroup& described : launcher.groups) {
      const RankGroup& own = described.group;
      if (own.ranks.empty()) continue;
      const auto [known, is_new] = by_key.try_emplace(
          {own.stack, own.condition, own.state.is_blocked(), own.waits()}, described);
      if (is_new) continue;
      RankGroup& all = known->second.group;
      all.ranks.insert(all.ranks.end(), own.ranks.begin(), own.ranks.end());
      all.step = std::min(all.step, own.step);
      all.state.is_root |= own.state.is_root;
    }
  }
  std::vector<DescribedGroup> groups;
  groups.reserve(by_key.size());
  for (auto& [key, described] : by_key) {
    std::ranges::sort(described.group.ranks);
    groups.push_back(std::move(described));
  }
  return groups;
}

/// Sets the conclusion and the odd rank.
void conclude(const std::vector<RankGroup>& groups, bool is_whole_job, HangDiagnosis& diagnosis) {
  const RankGroup& first = groups.front();
  const std::string who = sys::shortened(RankSet::of(first.ranks).phrase(), 400);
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
  HangDiagnosis diagnosis{.conclusion = no_stacks};
  for (const RankGroup& group : groups) diagnosis.groups.push_back(describe(group, evidence));
  // The odd one comes last, next to the conclusion.
  for (const DescribedGroup& group : diagnosis.groups | std::views::reverse)
    add_stacks(group, diagnosis.lines);
  for (const RecordedWait& wait : evidence.graph.waits) diagnosis.waits.push_back(wait.text());
  if (groups.empty()) return diagnosis;

  diagnosis.place = place_text_of(diagnosis.groups.front());
  diagnosis.waits_for_others = groups.front().waits();
  for (const auto& [rank, helpers] : evidence.helpers) {
    if (const std::vector<Helper> workers = helpers_at_work(helpers, true); !workers.empty())
      diagnosis.busy_workers[rank] = place_of(workers.front().stack);
  }
  diagnosis.is_deadlock = !evidence.graph.deadlock.empty();
  diagnosis.has_stacks = !evidence.stacks.empty();
  conclude(groups, run.is_whole_job, diagnosis);
  diagnosis.cause = cause_of_hang(groups, evidence, run.is_whole_job);
  return diagnosis;
}

HangDiagnosis join_diagnoses(const std::vector<HangDiagnosis>& launchers, bool is_whole_job) {
  constexpr size_t max_groups = 12;
  constexpr size_t max_waits = 8;
  HangDiagnosis joined{.groups = alike_groups(launchers), .conclusion = no_stacks};
  for (const HangDiagnosis& launcher : launchers) {
    for (const std::string& wait : launcher.waits) {
      if (joined.waits.size() < max_waits) joined.waits.push_back(wait);
    }
  }
  if (joined.groups.empty()) return joined;
  std::vector<DescribedGroup>& all = joined.groups;
  std::ranges::stable_sort(all, {}, [](const auto& each) { return each.group.sort_key(); });
  joined.place = place_text_of(all.front());
  conclude(to_vector(all, &DescribedGroup::group), is_whole_job, joined);
  if (all.size() > max_groups) {
    // The oddest and the largest stay.
    const auto middle = all.begin() + max_groups / 2;
    std::stable_sort(middle, all.end(), [](const auto& one, const auto& other) {
      return one.group.ranks.size() < other.group.ranks.size();
    });
    joined.lines.push_back(fmt::format("{} other stacks are left out here, and are in logs/",
                                       all.size() - max_groups));
    all.erase(middle, all.end() - max_groups / 2);
  }
  for (const DescribedGroup& group : all | std::views::reverse) add_stacks(group, joined.lines);
  return joined;
}

std::string silence_text(const store::Silence& silence) {
  return fmt::format("{} {:.1f} s", silence.is_since_launch ? "no first step after" : "no step for",
                     silence.length.count());
}

std::string text_of(const HangDiagnosis& diagnosis, const std::string& prefix) {
  std::string text;
  for (const std::string& line : diagnosis.lines) text += prefix + sys::printable(line) + "\n";
  for (const std::string& line : diagnosis.waits) text += prefix + sys::printable(line) + "\n";
  return text + prefix + sys::printable(diagnosis.conclusion) + "\n";
}

store::Failure hang_failure(const HangDiagnosis& diagnosis, const store::Silence& silence,
                            const Blame& blame, const stats::Run& run, store::Time now) {
  const std::vector<int>& at_fault = diagnosis.cause.ranks;
  const int first = run.ranks.empty() ? run.header.pipe_ranks.front() : run.ranks.begin()->first;
  const int rank = diagnosis.odd_rank.value_or(at_fault.empty() ? first : at_fault.front());
  if (auto raised = blame.exception_of(rank, run)) {
    raised->silence = silence;
    return *raised;
  }
  return {.rank = rank,
          .reason = store::FailureReason::hang,
          .silence = silence,
          .conclusion = diagnosis.conclusion,
          .waits = diagnosis.waits,
          .is_consequence = diagnosis.waits_for_others,
          .place = diagnosis.place,
          .gave_up_at = now,
          .cause = diagnosis.cause};
}

void blame_for_timeout(const HangDiagnosis& diagnosis, store::Failure& failure) {
  const store::Cause& cause = diagnosis.cause;
  const bool is_stuck = cause.kind == store::FailureKind::stuck && !diagnosis.waits_for_others &&
                        !cause.where.empty();
  if (!is_stuck && cause.kind != store::FailureKind::out_of_step) return;
  failure.later_ranks.clear();
  failure.waits = diagnosis.waits;
  failure.is_consequence = false;
  failure.place = diagnosis.place;
  failure.cause = cause;
  if (!cause.ranks.empty()) failure.rank = cause.ranks.front();
  if (!is_stuck) return;
  failure.absent_ranks = cause.ranks;
  failure.cause.explanation.push_back(
      fmt::format("The others timed out waiting for {}. If that work is meant to take so long, do "
                  "it before the job, or raise the timeout of init_process_group().",
                  ranks_text(cause.ranks)));
}

void blame_for_stop(const HangDiagnosis& diagnosis, const std::optional<store::Silence>& stall,
                    store::Failure& failure) {
  if (!stall || diagnosis.cause.kind == store::FailureKind::unknown) {
    failure.cause.where = diagnosis.cause.where;
    if (!diagnosis.cause.ranks.empty()) failure.cause.ranks = diagnosis.cause.ranks;
    return;
  }
  failure.rank = diagnosis.odd_rank.value_or(failure.rank);
  failure.is_consequence = diagnosis.waits_for_others;
  failure.place = diagnosis.place;
  failure.cause = diagnosis.cause;
  failure.cause.explanation.push_back("When the signal came, there had been " +
                                      silence_text(*stall) + ".");
}

}  // namespace profrun::analysis
