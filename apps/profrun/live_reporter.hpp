#pragma once

#include "launch/job.hpp"
#include "progress/progress_lines.hpp"

namespace profrun::app {

/// Connects the launcher to the progress lines, the gates and the reports.
class LiveReporter : public launch::Reporter {
 public:
  /// With `is_uploaded`, launchers that share no directory meet in the bucket instead.
  LiveReporter(const progress::Options& options, const launch::Job& job, const store::Claim& claim,
               bool is_uploaded)
      : progress_(options, job.header),
        header_(job.header),
        secrets_(job.secrets),
        claim_(claim),
        is_uploaded_(is_uploaded) {}

  stats::Observer& progress_lines() override { return progress_; }
  std::string take_progress(bool at_end) override { return progress_.take(at_end); }
  std::string status(const stats::Run& run) override;
  std::vector<analysis::RankStatus> rank_statuses(const stats::Run& run) override;
  std::string describe(const stats::SlowSpell& spell) override;
  void publish(const stats::Run& run) override;
  int conclude(const stats::Run& run, bool journal_is_whole) override;

 private:
  progress::ProgressLines progress_;
  const store::Header& header_;
  const store::Secrets& secrets_;
  const store::Claim& claim_;
  bool is_uploaded_;
};

}  // namespace profrun::app
