#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <set>

#include "progress/interval_sums.hpp"

namespace profrun::progress {

/// Holds intervals until they can be printed: once every rank has passed one, or a lagging rank has
/// held it back for long enough. Time is an argument, on any steady clock.
class IntervalQueue {
 public:
  using Time = std::chrono::nanoseconds;

  explicit IntervalQueue(Options options) : context_{std::move(options), {}, {}} {}

  /// Lines wait for this many ranks, even before they have all been seen.
  void expect_ranks(size_t count) { expected_ranks_ = std::max(expected_ranks_, count); }

  void add(const stats::FoldedStep& step, Time now);
  void add(const stats::LateMetrics& late);
  void add(const stats::DeviceTimedStep& step);
  /// Takes the rank's steps out of the intervals that are not printed yet.
  void forget(int rank, protocol::Stage stage);

  /// The rank has ended, so its partial intervals need not wait for the job's end.
  void end_rank(int rank, Time now);

  std::vector<IntervalSummary> take_ready(Time now);
  /// All the intervals that are left, partial ones too.
  std::vector<IntervalSummary> finish();

  [[nodiscard]] const Options& options() const { return context_.options; }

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
  void mark_current_passed(protocol::Stage stage, int rank, Time now);
  void mark_passed(const Key& key, int rank, Time now);
  [[nodiscard]] bool is_ready(const Key& key, const Pending& pending, Time now) const;
  void emit(const Key& key, std::vector<IntervalSummary>& into);

  IntervalSums::Context context_;
  size_t expected_ranks_ = 1;
  std::map<Key, Pending> pending_;
  std::deque<Key> passed_order_;
  std::map<protocol::Stage, StageState> stages_;
  std::map<int, Key> last_of_rank_;
  Time new_ranks_expected_until_{};
  uint64_t updates_ = 0;
};

}  // namespace profrun::progress
