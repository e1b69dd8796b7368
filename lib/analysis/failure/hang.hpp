#pragma once

#include "analysis/failure/hang_evidence.hpp"

namespace profrun::analysis {

/// A group, with what only its own node can find out about it.
struct DescribedGroup {
  RankGroup group;
  std::string source;                     ///< The text of the user's line, if it could be read.
  std::vector<std::string> helper_lines;  ///< The stacks of the workers and threads that it awaits.
  PROFRUN_FIELDS(group, source, helper_lines)
};

struct HangDiagnosis {
  std::vector<DescribedGroup> groups;  ///< The odd one comes first.
  std::vector<std::string> lines;      ///< Each distinct stack once, with its ranks.
  std::vector<std::string> waits;      ///< Who waits for whom, according to the flight recorder.
  std::optional<int> odd_rank;
  std::string conclusion;  ///< Names the odd rank and its line, if there is one.
  /// These two describe the odd rank, or else the first. The summary of a job of several launchers
  /// picks one launcher's diagnosis by them.
  std::string place;
  bool waits_for_others = true;
  bool has_stacks = false;
  bool is_deadlock = false;
  store::Cause cause;
  std::map<int, store::FailurePlace> busy_workers;  ///< By rank: the first that is at work.
};

HangDiagnosis diagnose_hang(const HangEvidence& evidence, const stats::Run& run);

/// Groups the ranks of all launchers. The result has only its lines, its waits and its conclusion,
/// and shows a bounded number of stacks.
HangDiagnosis join_diagnoses(const std::vector<HangDiagnosis>& launchers, bool is_whole_job);

/// As in "no step for 5.0 s".
std::string silence_text(const store::Silence& silence);
/// The stacks, the waits and the conclusion, with `prefix` before each line.
std::string text_of(const HangDiagnosis& diagnosis, const std::string& prefix = "");

/// The failure of a job that was stopped as hung at `now`.
store::Failure hang_failure(const HangDiagnosis& diagnosis, const store::Silence& silence,
                            const Blame& blame, const stats::Run& run, store::Time now);

/// Moves the blame from a rank that timed out to those that kept it waiting, if the diagnosis of
/// that moment shows them.
void blame_for_timeout(const HangDiagnosis& diagnosis, store::Failure& failure);
/// For a job that got SIGTERM during a silence. `stall` is that silence, if it was so long that it
/// is the cause.
void blame_for_stop(const HangDiagnosis& diagnosis, const std::optional<store::Silence>& stall,
                    store::Failure& failure);

}  // namespace profrun::analysis
