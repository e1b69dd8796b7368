#pragma once

#include <mutex>
#include <optional>
#include <string_view>

#include "agent/device_clock.hpp"
#include "agent/dispatch_queue.hpp"
#include "agent/outbox.hpp"
#include "agent/range_table.hpp"
#include "agent/sched_stat_reader.hpp"
#include "agent/step_clock.hpp"
#include "agent/timeline.hpp"
#include "agent/wait_budget.hpp"
#include "protocol/activity.hpp"

namespace profrun::agent {

/// Measures the step under way: its time, phases, ranges and metrics. Any thread may call it. It
/// never calls out while it holds its lock, so a thread may wait for it with Python's lock held.
class StepAccumulator {
 public:
  /// Names one step of this process, and tells its stage.
  using Ticket = int64_t;

  StepAccumulator(Outbox& outbox, Timeline& timeline) : outbox_(outbox), timeline_(timeline) {}

  /// Null beyond the limit on names.
  RangeTable::Range* range(std::string_view name, protocol::TimerKind kind);
  /// Null unless range() has given it.
  const RangeTable::Range* known_range(std::string_view name);
  void add_range(RangeTable::Range& range, Interval interval);

  void log(protocol::Metric metric, bool automatic);
  /// Promises a metric of the step under way.
  Ticket defer(const std::string& name, bool automatic);
  void deliver(Ticket ticket, std::optional<protocol::Metric> metric, bool automatic);

  /// Any action but those that begin or end a step, which are the Agent's.
  void apply(const steps::Action& action);
  /// Counts an event that could not be recorded.
  void count_dropped();

  /// These pass on to the DeviceClock. From the first stamp on, steps are timed on the GPU too.
  int64_t stamp(bool is_recorded);
  void resolve_stamp(int64_t stamp, std::optional<Nanos> since_previous);
  void note_device_lag();
  [[nodiscard]] bool is_in_window() const { return timeline_.is_open(); }
  void use_sparse_stamps();
  bool has_sparse_stamps();
  bool needs_stamp(std::span<const steps::Action> actions);
  void glance(bool is_idle);
  void abandon_stamps();
  bool device_awaits_peers();
  /// These three time the steps through a DispatchQueue, in place of CUDA events.
  void stamp_dispatches();
  void dispatch();
  void finish_dispatch(bool is_end_known);
  /// Whether the WaitBudget has room for one more.
  bool may_time_wait();

  /// Forgets the time of the step so far.
  void restart(Nanos now);
  void skip(Interval interval);

  struct Position {
    protocol::Stage stage = protocol::Stage::fit;
    int64_t step = 0;
    std::optional<int64_t> epoch;
    std::optional<int64_t> total;
  };
  [[nodiscard]] Position position();
  /// The training step under way, also during another stage.
  [[nodiscard]] int64_t training_step();
  void set_step(int64_t step);

  /// A packed protocol::Activity, for the launcher to read.
  [[nodiscard]] protocol::Beacon& beacon() { return beacon_; }

  /// Ends the step, and fills in the ticket. Gives its event and when it ended.
  std::pair<protocol::Step, Nanos> take(DeviceClock::End end);
  /// After the step that take() gave has been sent, since its time may be known already.
  void send_device_times();
  /// Sends what no step will carry. Gives whether any of it was the program's own.
  bool flush();

 private:
  struct StageState {
    Position position;
    StepClock clock;
    bool skipped = false;
    int64_t samples = 0;
    int64_t tokens = 0;
    int64_t input = 0;
    int64_t deferred = 0;
    std::optional<Ticket> ticket;  ///< Issued when the step first promises a late value.
  };
  struct PausedTraining {
    StageState state;
    protocol::Part values;
  };

  void push_phase(Slot slot);
  void pop_phase(Slot slot);
  void claim_forward();

  // The lock must be held for these.
  /// Pauses the training step, and counts the steps of another stage from 0.
  void enter_stage(protocol::Stage stage, std::optional<int64_t> total);
  void leave_stage();
  void publish_activity();
  void send_heartbeat();
  Ticket ticket();
  DeviceClock& device_clock();
  void resolve_dispatch_stamps();
  void flush_device_times();
  void add_metric(protocol::Metric metric, bool automatic);
  bool send_values_without_step();

  Outbox& outbox_;
  Timeline& timeline_;
  std::mutex mutex_;
  RangeTable ranges_;
  SchedStatReader sched_stat_;
  StageState current_;
  std::optional<PausedTraining> training_;
  std::optional<DeviceClock> device_;
  DispatchQueue dispatches_;
  WaitBudget wait_budget_;
  int64_t tickets_ = 0;
  int64_t lap_ = 0;
  int64_t former_step_ = 0;  ///< Where the lap before had come to.
  bool has_steps_ = false;
  bool lap_has_steps_ = false;
  bool step_is_unsent_ = false;
  bool is_evaluating_ = false;  ///< In a plain loop, where evaluation has no stage of its own.
  protocol::Beacon beacon_{};
  Nanos last_heartbeat_{};
};

}  // namespace profrun::agent
