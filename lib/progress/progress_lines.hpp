#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <map>
#include <set>

#include "progress/interval_sums.hpp"
#include "store/entries.hpp"
#include "sys/clock.hpp"

namespace profrun::progress {

/// Follows a running job, and gives an interval's line once every rank has passed the interval, or
/// a lagging rank has held it back for long enough. In a job of several launchers, only the one
/// that has the last rank gives lines, as in Megatron.
class ProgressLines : public stats::Observer {
 public:
  using Time = std::chrono::nanoseconds;

  ProgressLines(Options options, const store::Header& header,
                std::function<Time()> clock = sys::monotonic_now);

  void on_hello(int rank, const protocol::Hello& hello) override;
  void on_step(const stats::FoldedStep& step) override;
  void on_late(const stats::LateMetrics& late) override;
  void on_device_time(const stats::DeviceTimedStep& step) override;
  void on_exit(int rank, const protocol::Exit& exit) override;
  void on_replaced(int rank, protocol::Stage stage) override;

  /// The lines that are ready; at the job's end, all that are left, of partial intervals too.
  std::string take(bool at_end);

 private:
  struct Key {
    protocol::Stage stage;
    int64_t pass;   ///< Rises each time the stage's steps start over.
    int64_t index;  ///< The step number divided by the interval's length.
    auto operator<=>(const Key&) const = default;
  };
  struct Pending {
    IntervalSums sums;
    std::set<int> passed;  ///< The ranks that have finished this interval.
    std::optional<Time> first_passed_at;
    Time not_before{};
    uint64_t last_update = 0;
  };
  struct StageState {
    std::map<int, Key> current;           ///< The interval that each rank is in.
    std::optional<Key> printed;           ///< The last interval that was printed.
    std::map<int, int64_t> pass_offsets;  ///< By rank: the restarts that it did not go back for.

    Key key_for(const stats::FoldedStep& step, int64_t index);
  };

  /// The sums of a training step's interval. Null once that interval is printed.
  IntervalSums* sums_of(int rank, const stats::StepId& id, int64_t pass);
  /// Lines wait for this many ranks, even before they have all been seen.
  void expect_ranks(size_t count) { expected_ranks_ = std::max(expected_ranks_, count); }
  void mark_passed(const Key& key, int rank, Time now);
  [[nodiscard]] bool is_ready(const Key& key, const Pending& pending, Time now) const;
  std::string take_interval(const Key& key);

  IntervalSums::Context context_;
  std::function<Time()> clock_;
  int launchers_;
  bool spawned_ranks_;
  bool prints_;
  bool has_last_rank_ = false;
  size_t expected_ranks_ = 1;
  std::map<Key, Pending> pending_;
  std::deque<Key> passed_order_;
  std::map<protocol::Stage, StageState> stages_;
  std::map<int, Key> last_of_rank_;
  Time new_ranks_expected_until_{};
  uint64_t updates_ = 0;
};

}  // namespace profrun::progress
