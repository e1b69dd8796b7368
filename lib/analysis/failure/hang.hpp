#pragma once

#include <functional>
#include <map>

#include "analysis/failure/blame.hpp"
#include "analysis/failure/stack.hpp"
#include "analysis/failure/wait_graph.hpp"

namespace profrun::analysis {

/// What is known of a job that has stopped making steps.
struct HangEvidence {
  std::map<int, Stack> stacks{};  ///< By rank.
  RankConditions conditions{};
  WaitGraph graph{};
  /// Gives the text of a frame's line, or nothing.
  std::function<std::string(const StackFrame&)> source_line = [](const auto&) { return ""; };
};

struct HangDiagnosis {
  std::vector<std::string> lines;  ///< Each distinct stack once, with its ranks.
  std::vector<std::string> waits;  ///< Who waits for whom, according to the flight recorder.
  std::optional<int> odd_rank;
  std::string conclusion;  ///< Names the odd rank and its line, if there is one.
  /// These two describe the odd rank, or else the first. The summary of a job of several launchers
  /// picks one launcher's diagnosis by them.
  std::string place;
  bool waits_for_others = true;
};

HangDiagnosis diagnose_hang(const HangEvidence& evidence, const stats::Run& run);

/// The failure of a job that was stopped as hung at `now`. `silence` is like "no step for 5.0 s".
store::Failure hang_failure(const HangDiagnosis& diagnosis, const std::string& silence,
                            const Blame& blame, const stats::Run& run, store::Time now);

}  // namespace profrun::analysis
