#pragma once

#include "launch/job.hpp"
#include "progress/progress_lines.hpp"

namespace profrun::app {

/// Connects the launcher to the progress lines, the gates and the reports.
class LiveReporter : public launch::Reporter {
 public:
  LiveReporter(const progress::Options& options, const store::Header& header,
               const store::Claim& claim)
      : progress_(options, header), header_(header), claim_(claim) {}

  void on_hello(int rank, const protocol::Hello& hello) override {
    progress_.on_hello(rank, hello);
  }
  void on_step(const stats::FoldedStep& step) override { progress_.on_step(step); }
  void on_late(const stats::LateMetrics& late) override { progress_.on_late(late); }
  void on_device_time(const stats::DeviceTimedStep& step) override {
    progress_.on_device_time(step);
  }
  void on_exit(int rank, const protocol::Exit& exit) override { progress_.on_exit(rank, exit); }
  void on_replaced(int rank, protocol::Stage stage) override { progress_.on_replaced(rank, stage); }

  std::string take_progress(bool at_end) override { return progress_.take(at_end); }
  std::string status(const stats::Run& run) override;
  std::string describe(const stats::SlowSpell& spell) override;
  void publish(const stats::Run& run) override;
  int conclude(const stats::Run& run, bool journal_is_whole) override;

 private:
  progress::ProgressLines progress_;
  const store::Header& header_;
  const store::Claim& claim_;
};

}  // namespace profrun::app
