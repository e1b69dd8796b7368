#pragma once

#include <functional>
#include <string>

#include "progress/interval_queue.hpp"
#include "stats/observer.hpp"
#include "store/entries.hpp"
#include "sys/clock.hpp"

namespace profrun::progress {

/// Follows a running job, and gives its progress lines. In a job of several launchers, only the one
/// that has the last rank gives any, as in Megatron.
class ProgressLines : public stats::Observer {
 public:
  using Clock = std::function<IntervalQueue::Time()>;

  ProgressLines(Options options, const store::Header& header, Clock now = sys::monotonic_now);

  void on_hello(int rank, const protocol::Hello& hello) override;
  void on_step(const stats::FoldedStep& step) override { intervals_.add(step, now_()); }
  void on_late(const stats::LateMetrics& late) override { intervals_.add(late); }
  void on_device_time(const stats::DeviceTimedStep& step) override { intervals_.add(step); }
  void on_exit(int rank, const protocol::Exit& exit) override;
  void on_replaced(int rank, protocol::Stage stage) override { intervals_.forget(rank, stage); }

  /// The lines that are ready; at the job's end, all that are left.
  std::string take(bool at_end);

 private:
  IntervalQueue intervals_;
  Clock now_;
  int launchers_;
  bool spawned_ranks_;
  bool prints_;
  bool has_last_rank_ = false;
};

}  // namespace profrun::progress
