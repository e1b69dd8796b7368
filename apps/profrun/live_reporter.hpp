#pragma once

#include "launch/job.hpp"
#include "report/progress.hpp"

namespace profrun::app {

/// Connects the launcher to the reports.
class LiveReporter : public launch::Reporter {
 public:
  LiveReporter(const report::ProgressOptions& options, const store::Header& header,
               const store::Claim& claim);

  void on_hello(int rank, const protocol::Hello& hello) override;
  void on_step(const stats::FoldedStep& step) override;
  void on_late(const stats::LateMetrics& late) override;
  void on_device_time(const stats::DeviceTimedStep& step) override;
  void on_exit(int rank, const protocol::Exit& exit) override;
  void on_replaced(int rank, protocol::Stage stage) override;

  std::string take_progress(bool at_end) override;
  std::string status(const stats::Run& run) override;
  std::string describe(const stats::SlowSpell& spell) override;
  void publish(const stats::Run& run) override;
  int conclude(const stats::Run& run, bool journal_is_whole) override;

 private:
  report::Progress progress_;
  const store::Header& header_;
  const store::Claim& claim_;
  bool prints_progress_;
  bool holds_last_rank_ = false;
};

}  // namespace profrun::app
