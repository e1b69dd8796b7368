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

/// In a collective, or in a backward pass, which ends in one.
bool waits_for_others(const std::vector<Frame>& frames) {
  const std::string& file = frames.front().file;
  return has(file, "torch/distributed/") || has(file, "torch/nn/parallel/") ||
         has(file, "torch/autograd/");
}

int64_t steps_of(const run::Run& run, int rank) {
  const auto found = run.ranks.find(rank);
  const run::StageStats* fit =
      found != run.ranks.end() ? found->second.stage(protocol::Stage::fit) : nullptr;
  return fit != nullptr ? fit->last_step + 1 : 0;
}

struct Group {
  std::vector<Frame> frames;
  std::string condition;
  std::vector<int> ranks;
  int64_t step = INT64_MAX;
  bool is_done = false;

  [[nodiscard]] bool waits() const {
    return condition.empty() && !frames.empty() && waits_for_others(frames);
  }
  /// The least is the odd one: it cannot go on, waits for no one, is alone, and is furthest behind.
  [[nodiscard]] auto oddness() const {
    return std::tuple(is_done, condition.empty(), waits(), ranks.size(), step);
  }
  [[nodiscard]] std::string place() const {
    if (!condition.empty()) return (ranks.size() == 1 ? "as it " : "as each ") + condition;
    return frames.empty() ? "without a Python stack" : "at " + place_of(frames);
  }
};

std::vector<Group> groups_of(const Stacks& stacks, const run::Run& run,
                             const Conditions& conditions) {
  Stacks all = stacks;
  for (const auto& [rank, stats] : run.ranks) all.try_emplace(rank);
  std::vector<Group> groups;
  for (const auto& [rank, frames] : all) {
    const Group own{frames, conditions.contains(rank) ? conditions.at(rank) : ""};
    auto group = std::ranges::find_if(groups, [&](const Group& each) {
      return each.frames == own.frames && each.condition == own.condition;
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

Diagnosis diagnose(const Stacks& stacks, const run::Run& run, const Conditions& conditions) {
  const std::vector<Group> groups = groups_of(stacks, run, conditions);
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
  if (groups.empty()) return diagnosis;

  const Group& first = groups.front();
  const std::string who = RankSet::of(first.ranks).phrase();
  const char* verb = first.ranks.size() == 1 ? "is" : "are";
  const std::string place = first.place();
  diagnosis.place = place;
  diagnosis.waits_for_others = first.waits();
  if (groups.size() == 1 && !first.condition.empty()) {
    diagnosis.conclusion = fmt::format("{} cannot go on, {}", who, place);
  } else if (groups.size() == 1) {
    if (!first.frames.empty()) {
      diagnosis.conclusion =
          fmt::format("{} {} {}{}", who, verb, place,
                      first.waits() && !run.is_whole_job ? "; look at the other nodes" : "");
    }
  } else if (first.oddness() == groups[1].oddness()) {
    diagnosis.conclusion = "the ranks are in different places, and none stands out";
  } else {
    diagnosis.odd_rank = first.ranks.front();
    diagnosis.conclusion = fmt::format("{} {} the odd one out, {}", who, verb, place);
  }
  return diagnosis;
}

}  // namespace profrun::launch
