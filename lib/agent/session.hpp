#pragma once

#include <optional>
#include <string>
#include <thread>

#include "agent/backend_choice.hpp"
#include "agent/outbox.hpp"
#include "agent/timeline.hpp"
#include "agent/window_memory.hpp"
#include "capture/device_wait.hpp"
#include "sys/worker.hpp"
#include "window/window.hpp"

namespace profrun::agent {

/// What every window of a process works with.
struct CaptureContext {
  protocol::Settings settings;
  Outbox& outbox;
  Timeline& timeline;
  capture::DeviceWait device;
  /// Leaves no thread in a job that has none of its own.
  sys::Worker saver{std::chrono::milliseconds(0)};
};

/// One open window: runs its backend, tells the launcher how it goes, and saves it.
class Session {
 public:
  enum class Moment {
    before_step,
    after_step,  ///< Only a `host` window can still claim that step.
    outside_steps,
  };

  /// Opens.
  Session(CaptureContext& context, int rank, window::Plan plan, window::Step step, Moment moment);

  /// Gives whether it has tried to start a backend that could not start before, and that took time.
  bool before_step(window::Step step);
  void after_step(window::Step step, Interval interval);

  /// Waits for the GPU. Gives false if the end is better put off, since the GPU is blocked. That
  /// holds for a few steps at most.
  bool prepare_to_close();
  /// Stops the backend, and saves on another thread. `why` is a note on an early end.
  void close(const std::string& why = "");
  /// The same, for a window that was to go on whether or not it has a planned end.
  void cut_short(const std::string& why);
  /// Stops the backend, and keeps nothing.
  void discard();

  /// Whether the window has reached the bound on its memory.
  [[nodiscard]] bool is_full() const { return is_full_; }
  [[nodiscard]] bool has_steps() const { return last_step_.has_value(); }
  [[nodiscard]] protocol::Backend backend() const { return update_.backend; }

 private:
  [[nodiscard]] window::Step next_step() const {
    return last_step_ ? *last_step_ + 1 : update_.start;
  }
  StartedBackend start();
  void adopt(StartedBackend started, window::Step step);
  capture::DeviceWait::Outcome wait_for_device();
  void finish(bool keep);

  CaptureContext& context_;
  int rank_;
  protocol::WindowUpdate update_;
  StartedBackend started_;
  Nanos opened_at_{};
  std::optional<window::Step> missed_step_;
  std::optional<window::Step> last_step_;
  std::optional<WindowMemory> memory_;  ///< Only with the torch backend.
  bool is_full_ = false;
  int blocked_starts_ = 0;
  std::optional<window::Step> blocked_end_;  ///< The step before which the window was to close.
  std::optional<capture::DeviceWait::Outcome> device_at_end_;
  /// Torch's profiler sees the operators of this thread alone.
  std::optional<std::thread::id> profiled_thread_;
};

}  // namespace profrun::agent
