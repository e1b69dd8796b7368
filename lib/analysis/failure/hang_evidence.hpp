#pragma once

#include <functional>
#include <map>

#include "analysis/failure/awaited_helpers.hpp"
#include "analysis/failure/blame.hpp"
#include "analysis/failure/recorder/wait_graph.hpp"

namespace profrun::analysis {

/// What is known of a job that has stopped making steps. The maps are by rank.
struct HangEvidence {
  std::map<int, Stack> stacks{};
  RankConditions conditions{};
  WaitGraph graph{};
  /// Gives the text of a frame's line, or nothing.
  std::function<std::string(const Frame&)> source_line = [](const auto&) { return ""; };
  std::map<int, std::vector<Helper>> helpers{};
  std::map<int, LoaderState> loaders{};
  std::map<int, DeviceState> devices{};
  std::set<int> gave_up{};  ///< They waited for others until a timeout, or until those had gone.
  std::vector<int> finished{};  ///< They came to their end without an error.
};

/// Makes the graph and the states from what the ranks have answered. Set `gave_up` first.
void add_answers(std::map<int, RankAnswer> answers, HangEvidence& evidence);

/// Ranks with the same stack, condition and recorded state.
struct RankGroup {
  Stack stack;
  Condition condition;
  RecordedState state;
  bool has_given_up = false;
  std::vector<int> ranks;
  int64_t step = INT64_MAX;  ///< Of the rank that is furthest behind.
  bool is_done = false;      ///< They have exited, and the hang has another explanation.

  [[nodiscard]] bool waits() const;
  /// The group with the least key is the odd one. In order of weight: it cannot go on, waits for no
  /// one, is awaited, is the smallest, and is furthest behind.
  [[nodiscard]] auto sort_key() const {
    return std::tuple(is_done, condition.empty(), state.is_blocked(), waits(), !state.is_root,
                      ranks.size(), step);
  }
  PROFRUN_FIELDS(stack, condition, state, has_given_up, ranks, step, is_done)
};

/// The odd group comes first.
std::vector<RankGroup> groups_of(const HangEvidence& evidence, const stats::Run& run);

/// `groups` are those of groups_of(), and there is at least one.
store::Cause cause_of_hang(const std::vector<RankGroup>& groups, const HangEvidence& evidence,
                           bool is_whole_job);

}  // namespace profrun::analysis
