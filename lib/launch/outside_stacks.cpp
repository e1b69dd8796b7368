#include "launch/outside_stacks.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "launch/process_tree.hpp"
#include "protocol/event.hpp"
#include "protocol/rank_set.hpp"
#include "sampler/interpreter.hpp"

namespace profrun::launch {
namespace {

/// Empty for a process that runs no Python that can be read.
std::optional<RankStacks> read_process(pid_t pid) {
  sampler::Frames frames;
  std::unique_ptr<sampler::Interpreter> interpreter;
  try {
    interpreter = sampler::Interpreter::find(pid, frames);
  } catch (const sampler::Unreadable&) {
    return std::nullopt;
  }
  if (!interpreter) return std::nullopt;
  RankStacks stacks;
  for (const sampler::ThreadStack& thread : interpreter->read(sampler::Interpreter::Threads::all)) {
    analysis::Stack stack;
    for (const sampler::FrameId id : thread.frames | std::views::reverse) {
      const sampler::Frame& frame = frames[id];
      if (frame.file.find("/profrun/_") == std::string::npos) stack.push_back(frame);
    }
    if (thread.is_main) {
      stacks.main = std::move(stack);
    } else {
      stacks.helpers.push_back({false, std::move(stack)});
    }
  }
  return stacks;
}

struct Member {
  pid_t pid = 0;
  std::vector<pid_t> ancestors;  ///< The nearest first, and the launcher's child last.
  RankStacks stacks;
};

/// Parents come before their children.
std::vector<Member> python_members() {
  std::map<pid_t, pid_t> parents;
  std::vector<Member> members;
  for (const sys::Process& process : process_tree::members()) {
    parents[process.pid] = process.parent;
    std::optional<RankStacks> stacks = read_process(process.pid);
    if (!stacks) continue;
    Member& member = members.emplace_back(Member{process.pid, {}, std::move(*stacks)});
    for (pid_t above = process.parent; parents.contains(above); above = parents.at(above))
      member.ancestors.push_back(above);
  }
  return members;
}

/// Until its first step, a rank is the topmost Python that has its number in the environment. Below
/// a child with no such process, it is the topmost Python.
std::map<pid_t, int> ranks_of(const std::vector<Member>& members, std::map<pid_t, int> ranks,
                              const std::map<pid_t, int>& children) {
  std::set<int> taken;
  for (const auto& [pid, rank] : ranks) taken.insert(rank);
  const auto child_of = [](const Member& member) {
    return member.ancestors.empty() ? member.pid : member.ancestors.back();
  };
  std::set<pid_t> above_ranks;
  const auto note_ancestors = [&] {
    for (const Member& member : members) {
      if (!ranks.contains(member.pid)) continue;
      above_ranks.insert(member.ancestors.begin(), member.ancestors.end());
      above_ranks.insert(child_of(member));
    }
  };
  note_ancestors();
  for (const Member& member : members) {
    const auto rank = protocol::parse_whole(sys::environment_of(member.pid, "RANK").value_or(""));
    if (rank && *rank < protocol::rank_limit && !ranks.contains(member.pid) &&
        !above_ranks.contains(member.pid) && taken.insert(static_cast<int>(*rank)).second) {
      ranks[member.pid] = static_cast<int>(*rank);
    }
  }
  note_ancestors();
  for (const Member& member : members) {
    const auto child = children.find(child_of(member));
    if (child != children.end() && !above_ranks.contains(child->first) &&
        taken.insert(child->second).second)
      ranks[member.pid] = child->second;
  }
  return ranks;
}

}  // namespace

std::map<int, RankStacks> read_stacks_from_outside(const std::map<pid_t, int>& known,
                                                   const std::map<pid_t, int>& children) {
  const std::vector<Member> members = python_members();
  const std::map<pid_t, int> ranks = ranks_of(members, known, children);
  std::map<int, RankStacks> by_rank;
  for (const Member& member : members) {
    const auto owner =
        std::ranges::find_if(member.ancestors, [&](pid_t above) { return ranks.contains(above); });
    if (const auto own = ranks.find(member.pid); own != ranks.end()) {
      by_rank[own->second] = member.stacks;
    } else if (owner != member.ancestors.end()) {
      by_rank[ranks.at(*owner)].helpers.push_back({true, member.stacks.main});
    }
  }
  return by_rank;
}

}  // namespace profrun::launch
