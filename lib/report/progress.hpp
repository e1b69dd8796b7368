#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <set>

#include "report/interval_sums.hpp"

namespace profrun::report {

/// Decides when an interval is complete: once every rank has passed it, or a rank has held it back
/// for long enough. Time is an argument, on any steady clock.
class Progress {
 public:
  using Time = std::chrono::nanoseconds;

  explicit Progress(ProgressOptions options) : context_{std::move(options), {}, {}} {}

  /// Lines wait for this many ranks, even before they have all been seen.
  void expect_ranks(size_t count) { expected_ranks_ = std::max(expected_ranks_, count); }

  void add(const stats::FoldedStep& step, Time now);
  void add(const stats::LateMetrics& late);
  void add(const stats::DeviceTimedStep& step);
  /// Takes the rank's steps out of the intervals that are not printed yet.
  void forget(int rank, protocol::Stage stage);

  /// The rank has ended, so its partial intervals need not wait for the job to.
  void retire(int rank, Time now);

  std::vector<IntervalSummary> take_ready(Time now);
  /// All that is left, partial intervals too.
  std::vector<IntervalSummary> finish();

  [[nodiscard]] const ProgressOptions& options() const { return context_.options; }

 private:
  struct Key {
    protocol::Stage stage;
    int64_t pass;
    int64_t index;
    auto operator<=>(const Key&) const = default;
  };
  struct Pending {
    IntervalSums sums;
    std::set<int> passed;
    std::optional<Time> due;  ///< When the first rank passed it.
    Time not_before{};
    uint64_t serial = 0;
  };
  struct StageState {
    std::map<int, Key> current;  ///< Where each rank is.
    std::optional<Key> printed;
    std::map<int, int64_t> passes_missed;

    Key key_for(const stats::FoldedStep& step, int64_t index);
  };

  /// The sums that hold a training step. Null once they are printed.
  IntervalSums* sums_of(int rank, const stats::StepId& id, int64_t pass);
  void pass_current(protocol::Stage stage, int rank, Time now);
  void pass(const Key& key, int rank, Time now);
  [[nodiscard]] bool is_ready(const Key& key, const Pending& pending, Time now) const;
  void emit(const Key& key, std::vector<IntervalSummary>& into);

  IntervalSums::Context context_;
  size_t expected_ranks_ = 1;
  std::map<Key, Pending> pending_;
  std::deque<Key> due_;
  std::map<protocol::Stage, StageState> stages_;
  std::map<int, Key> last_of_rank_;
  Time roster_settles_{};
  uint64_t serial_ = 0;
};

}  // namespace profrun::report
