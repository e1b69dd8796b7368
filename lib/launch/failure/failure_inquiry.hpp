#pragma once

#include "launch/failure/hang_guard.hpp"
#include "launch/failure/stack_collector.hpp"
#include "sys/memory.hpp"

namespace profrun::launch {

/// Gathers the evidence of a failure before stopping the job destroys it, and gives the job's
/// ending its cause.
class FailureInquiry : public stats::Observer {
 public:
  /// `tell_peers` lets the other launchers know that a collective has timed out.
  FailureInquiry(const Job& job, store::Directory directory, const stats::Run& run,
                 const analysis::Blame& blame, HangGuard& hang_guard, StackCollector& collector,
                 SourceLines& source_lines, std::function<void()> tell_peers);

  void on_step(const stats::FoldedStep& step) override;
  void on_exit(int rank, const protocol::Exit& exit) override;
  void on_watchdog_abort() { on_timeout(false); }
  /// It counts once this node is silent too.
  void on_peers_timeout() { has_peers_timeout_ = true; }
  /// Before SIGTERM is passed on. If the job is silent, its stacks are taken and printed first.
  void on_stop_request();
  void tick();
  /// While this holds, the ranks must not be stopped. It ends within a few seconds.
  [[nodiscard]] bool is_taking_stacks() const { return deadline_.has_value(); }
  /// Does without the ranks that have yet to answer.
  void hurry();
  /// Call once the job's last child has ended.
  void finish();

  /// `own_ending` is there if profrun itself ended the job.
  [[nodiscard]] store::Ending ending(const std::optional<store::Ending>& own_ending) const;

 private:
  struct StopDiagnosis {
    analysis::HangDiagnosis diagnosis;
    std::optional<store::Silence> stall;
  };

  void take_stacks(std::chrono::nanoseconds patience,
                   const std::function<void(const analysis::HangDiagnosis&)>& handler);
  void on_timeout(bool is_of_other_node);
  [[nodiscard]] analysis::NodeEvidence node_evidence() const;
  [[nodiscard]] std::string abort_text(int rank) const;
  void add_diagnoses(store::Failure& failure) const;

  store::Directory directory_;
  std::filesystem::path stacks_folder_;
  const stats::Run& run_;
  const analysis::Blame& blame_;
  HangGuard& hang_guard_;
  StackCollector& collector_;
  SourceLines& source_lines_;
  std::function<void()> tell_peers_;
  std::optional<int64_t> oom_kills_at_start_ = sys::count_oom_kills();
  std::optional<std::chrono::nanoseconds> deadline_;
  bool has_timeout_ = false;
  bool has_peers_timeout_ = false;
  bool is_timeout_of_other_node_ = false;
  bool has_stop_request_ = false;
  std::map<int, int> steps_since_timeout_;  ///< By rank.
  std::optional<analysis::HangDiagnosis> at_timeout_;
  std::optional<analysis::HangDiagnosis> at_loader_timeout_;
  std::optional<StopDiagnosis> at_stop_;
};

}  // namespace profrun::launch
