#pragma once

#include <atomic>
#include <filesystem>
#include <mutex>

#include "agent/device_monitor.hpp"
#include "agent/nvtx_ranges.hpp"
#include "agent/python_bridge.hpp"
#include "agent/ranges.hpp"
#include "agent/rank_claim.hpp"
#include "agent/recorder.hpp"
#include "agent/step_accumulator.hpp"
#include "agent/training_stream.hpp"
#include "sys/clock.hpp"

namespace profrun::agent {

/// The half of profrun that runs in a rank: it says when steps begin and end, and tells the meter,
/// the recorder and the launcher.
class Agent {
 public:
  enum class Ending {
    own,        ///< The program said so. The next step begins at once.
    own_range,  ///< The program's NVTX range for a step has ended. Its next will begin one.
    automatic,  ///< An adapter saw it, and will say when the next one begins.
    at_mark,    ///< As automatic, but the step turns out to have ended at the meter's mark.
  };

  explicit Agent(const std::filesystem::path& pipe);

  StepAccumulator& meter() { return meter_; }
  DeviceMonitor& device_monitor() { return device_; }
  TrainingStream& training_stream() { return training_stream_; }
  Ranges& ranges() { return ranges_; }
  NvtxRanges& nvtx() { return nvtx_; }
  /// Held by all the methods below, also while they call into Python.
  std::recursive_mutex& steps_lock() { return steps_; }
  [[nodiscard]] bool has_started() const { return started_.load(std::memory_order_relaxed); }
  [[nodiscard]] bool is_rank() const { return announced_; }
  [[nodiscard]] bool is_capturing() const { return timeline_.is_open(); }
  [[nodiscard]] const protocol::Settings& settings() const { return recorder_.settings(); }
  void note(const protocol::Note& note);

  /// Does nothing if the step has begun.
  void begin_step();
  /// Begins the step anew: what came before was set-up.
  void restart_step();
  void end_step(Ending ending);
  void set_step(int64_t step);

  void start_profile();
  void stop_profile();
  void make_way();
  void cut_window(Recorder::Cut cause);
  /// For the time in which a window's edge holds the rank up by our own work.
  void set_stalling(bool is_stalling);
  void disable_capture() { recorder_.disable(); }
  void shutdown();
  /// With an empty error, the exit is an orderly one.
  void report_exit(const std::string& error, const std::string& traceback);

 private:
  void begin(bool step_is_over, Nanos now = sys::monotonic_now());
  /// Learns the rank. False in a process that must not become one.
  bool identify();
  bool become_rank();
  void send(protocol::Step step);
  /// Gives whether the window has already been told of this step's end.
  bool replace_automatic_steps(protocol::Step& step);
  template <typename Edge>
  void at_edge(const Edge& edge, Nanos before = sys::monotonic_now());

  Outbox outbox_;
  RankClaim claim_{outbox_.scratch().rank_locks()};
  Timeline timeline_;
  PythonBridge python_;
  StepAccumulator meter_{outbox_, timeline_};
  Ranges ranges_{meter_, timeline_};
  Recorder recorder_{outbox_, timeline_, python_};
  DeviceMonitor device_{outbox_};
  TrainingStream training_stream_{meter_, [this](const std::string& text) { note({text}); }};
  NvtxRanges nvtx_{settings().step_range,
                   meter_,
                   {[this] { begin_step(); }, [this] { end_step(Ending::own_range); }}};

  std::chrono::microseconds created_ =
      std::chrono::floor<std::chrono::microseconds>(sys::wall_now());
  std::recursive_mutex steps_;
  std::atomic<bool> started_ = false;
  std::atomic<bool> announced_ = false;
  PythonBridge::Identity identity_;
  std::optional<Nanos> step_began_;
  bool at_edge_ = false;
  std::array<bool, protocol::names_of<protocol::Stage>.size()> has_own_steps_{};
  int64_t automatic_steps_ = 0;
  protocol::Step first_automatic_step_;
};

}  // namespace profrun::agent
