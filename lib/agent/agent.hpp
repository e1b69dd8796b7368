#pragma once

#include <atomic>
#include <filesystem>
#include <mutex>

#include "agent/device_monitor.hpp"
#include "agent/nvtx_ranges.hpp"
#include "agent/ranges.hpp"
#include "agent/rank_claim.hpp"
#include "agent/recorder.hpp"
#include "agent/step_accumulator.hpp"
#include "agent/training_stream.hpp"
#include "steps/step_precedence.hpp"
#include "sys/clock.hpp"

namespace profrun::agent {

struct Identity {
  std::optional<int> rank;  ///< None in a loader worker, which never is one.
  std::optional<int64_t> local_ranks;
  std::optional<int64_t> world_size;
};

/// The half of profrun that runs in a rank: it says when steps begin and end, and tells the
/// accumulator, the recorder and the launcher.
class Agent {
 public:
  explicit Agent(const std::filesystem::path& pipe);

  StepAccumulator& accumulator() { return accumulator_; }
  DeviceMonitor& device_monitor() { return device_; }
  TrainingStream& training_stream() { return training_stream_; }
  Ranges& ranges() { return ranges_; }
  NvtxRanges& nvtx() { return nvtx_; }
  /// Held by the methods that move steps or windows, also while they call into Python.
  std::recursive_mutex& steps_lock() { return steps_; }
  [[nodiscard]] bool has_started() const { return started_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_rank() const { return announced_; }
  [[nodiscard]] bool is_capturing() const { return timeline_.is_open(); }
  [[nodiscard]] const protocol::Settings& settings() const { return recorder_.settings(); }
  void note(const protocol::Note& note);
  /// Held back until the process is a rank.
  void send_as_rank(protocol::Payload payload) { outbox_.send(std::move(payload)); }

  /// Carries out what the step detector has decided.
  void apply(const steps::Action& action);
  /// Does nothing if the step has begun.
  void begin_step();
  /// The program has ended a step itself, and the next begins at once.
  void end_own_step() { end_step(Ending::own); }

  /// An optimizer's state has been loaded, and counts so many steps.
  void on_restored(int64_t steps);

  /// These three are the recorder's, for a process that has ended no step.
  bool has_edge_outside_steps(bool is_training);
  void follow_outside_steps(bool is_training);
  void await_steps();

  void start_profile();
  void stop_profile();
  void yield_to_program_profiler();
  void cut_window(CutCause cause);
  /// For the time in which a window's edge holds the rank up by our own work.
  void set_stalling(bool is_stalling);
  void disable_capture() { recorder_.disable(); }
  void shutdown();
  /// With an empty error, the exit is an orderly one.
  void report_exit(const std::string& error, const std::string& traceback);

 private:
  enum class Ending {
    own,
    own_range,  ///< The program's NVTX range for a step has ended. Its next range begins a step.
    detected,   ///< The detector will also say when the next step begins.
    detected_at_mark,
  };

  steps::StepPrecedence& precedence_in(protocol::Stage stage) {
    return precedence_[static_cast<size_t>(stage)];
  }
  void restart_step();
  void begin_lap(const steps::Action& action);
  void set_progress(steps::Action action);
  void end_step(Ending ending);
  void begin(bool step_is_over, Nanos now = sys::monotonic_now());
  /// Learns the rank. False in a process that must not become one.
  bool identify();
  bool become_rank();
  void send(protocol::Step&& step);
  /// Gives whether the window has already been told of this step's end.
  bool replace_detected_steps(protocol::Step& step, int64_t replaced);
  template <typename Edge>
  void at_edge(const Edge& edge, Nanos before = sys::monotonic_now());

  Outbox outbox_;
  RankClaim claim_{outbox_.scratch().rank_locks()};
  Timeline timeline_;
  StepAccumulator accumulator_{outbox_, timeline_};
  Ranges ranges_{accumulator_, timeline_};
  Recorder recorder_{outbox_, timeline_};
  DeviceMonitor device_{outbox_};
  TrainingStream training_stream_{accumulator_, [this](const std::string& text) { note({text}); }};
  NvtxRanges nvtx_{settings().step_range,
                   accumulator_,
                   {[this] { begin_step(); }, [this] { end_step(Ending::own_range); }}};

  std::chrono::microseconds created_ = recorder_.journal_time();
  std::recursive_mutex steps_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> announced_ = false;
  Identity identity_;
  std::optional<Nanos> step_began_;
  /// How far --first-step has moved step numbers from the framework's. Its totals move as far.
  std::atomic<int64_t> numbering_offset_ = 0;
  bool at_edge_ = false;
  bool has_ended_step_ = false;
  /// Of an optimizer whose state was loaded, until the first step or a framework's numbering.
  std::optional<int64_t> restored_steps_;
  std::array<steps::StepPrecedence, protocol::names_of<protocol::Stage>.size()> precedence_;
  protocol::Step first_detected_step_;
};

}  // namespace profrun::agent
