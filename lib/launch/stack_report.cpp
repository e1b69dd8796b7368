#include "launch/stack_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <ranges>
#include <sstream>
#include <tuple>

namespace profrun::launch {
namespace {

using protocol::RankSet;

bool has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

/// As in: File "train.py", line 7 in main
std::optional<Frame> parse_frame(const std::string& line) {
  constexpr std::string_view opening = "  File \"";
  const size_t file_end = line.rfind("\", line ");
  const size_t function = line.find(" in ", file_end);
  if (!line.starts_with(opening) || function == std::string::npos) return std::nullopt;
  const auto number = protocol::parse_whole(line.substr(file_end + 8, function - file_end - 8));
  return Frame{line.substr(opening.size(), file_end - opening.size()),
               static_cast<int>(number.value_or(0)), line.substr(function + 4)};
}

std::string source_of(const Frame& frame) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(frame.file, ignored)) return "";
  std::ifstream file(frame.file);
  std::string text;
  for (int line = 0; line < frame.line && file; ++line) std::getline(file, text);
  return file ? text.substr(std::min(text.find_first_not_of(" \t"), text.size()), 200) : "";
}

std::string place_of(const std::vector<Frame>& frames) {
  const auto own = std::ranges::find_if(frames, [](const Frame& frame) {
    return !has(frame.file, "/lib/python") && !has(frame.file, "-packages/") &&
           !frame.file.starts_with("<frozen");
  });
  const Frame& frame = own != frames.end() ? *own : frames.front();
  const std::string source = source_of(frame);
  return fmt::format("{}:{} in {}{}", frame.file, frame.line, frame.function,
                     source.empty() ? "" : ": " + source);
}

/// What the flight recorder says of a rank.
struct Role {
  bool is_recorded = false;
  bool is_pending = false;
  bool is_root = false;

  Role(const WaitGraph& graph, int rank)
      : is_recorded(graph.recorded.contains(rank)),
        is_pending(graph.pending.contains(rank)),
        is_root(graph.roots.contains(rank)) {}
  bool operator==(const Role&) const = default;
  [[nodiscard]] bool is_blocked() const { return is_pending && !is_root; }
};

/// In a collective, or in a backward pass, which ends in one.
bool waits_for_others(const std::vector<Frame>& frames) {
  const std::string& file = frames.front().file;
  return has(file, "torch/distributed/") || has(file, "torch/nn/parallel/") ||
         has(file, "torch/autograd/");
}

/// Where a rank may wait for others though its record shows nothing, as in gloo's recv(). A rank
/// that makes a new group in the middle of training is more likely to be alone in that.
bool is_in_unrecorded_wait(const std::vector<Frame>& frames) {
  return has(frames.front().file, "torch/distributed/") &&
         frames.front().function != "_new_process_group_helper";
}

int64_t steps_of(const stats::Run& run, int rank) {
  const auto found = run.ranks.find(rank);
  const stats::StageStats* fit =
      found != run.ranks.end() ? found->second.stage(protocol::Stage::fit) : nullptr;
  return fit != nullptr ? fit->last_step + 1 : 0;
}

struct Group {
  std::vector<Frame> frames;
  std::string condition;
  Role role;
  std::vector<int> ranks;
  int64_t step = INT64_MAX;
  bool is_done = false;

  [[nodiscard]] bool waits() const {
    if (!condition.empty()) return false;
    if (role.is_pending) return role.is_blocked();
    if (frames.empty()) return false;
    return role.is_recorded ? is_in_unrecorded_wait(frames) : waits_for_others(frames);
  }
  /// The least is the odd one: it cannot go on, waits for no one, is awaited, is alone, and is
  /// furthest behind.
  [[nodiscard]] auto oddness() const {
    return std::tuple(is_done, condition.empty(), role.is_blocked(), waits(), !role.is_root,
                      ranks.size(), step);
  }
  [[nodiscard]] std::string place() const {
    if (!condition.empty()) return (ranks.size() == 1 ? "as it " : "as each ") + condition;
    return frames.empty() ? "without a Python stack" : "at " + place_of(frames);
  }
};

std::vector<Group> groups_of(const Stacks& stacks, const stats::Run& run,
                             const Conditions& conditions, const WaitGraph& graph) {
  Stacks all = stacks;
  for (const auto& [rank, stats] : run.ranks) all.try_emplace(rank);
  std::vector<Group> groups;
  for (const auto& [rank, frames] : all) {
    const Group own{frames, conditions.contains(rank) ? conditions.at(rank) : "", {graph, rank}};
    auto group = std::ranges::find_if(groups, [&](const Group& each) {
      return each.frames == own.frames && each.condition == own.condition && each.role == own.role;
    });
    if (group == groups.end()) group = groups.insert(group, own);
    group->ranks.push_back(rank);
    group->step = std::min(group->step, steps_of(run, rank));
  }
  const bool one_waits_for_nobody = std::ranges::any_of(
      groups, [](const Group& each) { return each.condition != has_exited && !each.waits(); });
  for (Group& group : groups) group.is_done = group.condition == has_exited && one_waits_for_nobody;
  std::ranges::stable_sort(groups, {}, &Group::oddness);
  return groups;
}

std::string describe(const Wait& wait) {
  return fmt::format(
      "{} {} for {} in {}:{} of process group {}", RankSet::of(wait.waiters).phrase(),
      wait.waiters.size() == 1 ? "waits" : "wait", RankSet::of(wait.awaited).phrase(),
      wait.group.backend, wait.operation, wait.group.name);
}

/// Sets the conclusion and the odd rank. The oddest group is the first.
void conclude(const std::vector<Group>& groups, bool is_whole_job, Diagnosis& diagnosis) {
  const Group& first = groups.front();
  const std::string who = RankSet::of(first.ranks).phrase();
  const char* verb = first.ranks.size() == 1 ? "is" : "are";
  const std::string& place = diagnosis.place;
  const bool awaits_other_nodes = first.waits() && !is_whole_job;
  if (groups.size() == 1 && !first.condition.empty()) {
    diagnosis.conclusion = fmt::format("{} cannot go on, {}", who, place);
  } else if (groups.size() == 1 || (awaits_other_nodes && first.role.is_blocked())) {
    if (first.frames.empty()) return;
    diagnosis.conclusion = fmt::format("{} {} {}{}", who, verb, place,
                                       awaits_other_nodes ? "; look at the other nodes" : "");
  } else if (first.oddness() != groups[1].oddness()) {
    diagnosis.odd_rank = first.ranks.front();
    diagnosis.conclusion = fmt::format("{} {} the odd one out, {}", who, verb, place);
  } else if (first.role.is_root) {
    std::vector<int> awaited;
    for (const Group& group : groups) {
      if (group.role.is_root) awaited.insert(awaited.end(), group.ranks.begin(), group.ranks.end());
    }
    diagnosis.odd_rank = first.ranks.front();
    diagnosis.conclusion = fmt::format("the others wait for {}; {} {} {}",
                                       RankSet::of(awaited).phrase(), who, verb, place);
  } else {
    diagnosis.conclusion = "the ranks are in different places, and none stands out";
  }
}

}  // namespace

std::vector<Frame> parse_stack(const std::string& dump, uint64_t thread) {
  std::istringstream lines(dump);
  std::vector<Frame> frames;
  const std::string wanted = fmt::format("hread 0x{:016x}", thread);
  bool found = false;
  for (std::string line; std::getline(lines, line);) {
    if (found && !line.starts_with("  ")) break;
    found = found || has(line, wanted);
    const auto frame = found ? parse_frame(line) : std::nullopt;
    if (frame && !has(frame->file, "/profrun/_")) frames.push_back(*frame);
  }
  return frames;
}

Diagnosis diagnose(const Stacks& stacks, const stats::Run& run, const Conditions& conditions,
                   const WaitGraph& graph) {
  const std::vector<Group> groups = groups_of(stacks, run, conditions, graph);
  Diagnosis diagnosis{.conclusion = "no rank has a Python stack to show"};
  // The odd one comes last, next to the conclusion.
  for (const Group& group : groups | std::views::reverse) {
    const std::string who =
        fmt::format("{}, at step {}", RankSet::of(group.ranks).phrase(), group.step);
    const std::string instead = group.condition.empty() ? "no Python stack" : group.condition;
    diagnosis.lines.push_back(group.frames.empty() ? fmt::format("{}: {}", who, instead)
                                                   : who + " (most recent call last):");
    for (const Frame& frame : group.frames | std::views::reverse) {
      diagnosis.lines.push_back(
          fmt::format("  File \"{}\", line {}, in {}", frame.file, frame.line, frame.function));
    }
  }
  for (const Wait& wait : graph.waits) diagnosis.waits.push_back(describe(wait));
  if (groups.empty()) return diagnosis;

  diagnosis.place = groups.front().place();
  diagnosis.waits_for_others = groups.front().waits();
  conclude(groups, run.is_whole_job, diagnosis);
  return diagnosis;
}

}  // namespace profrun::launch
