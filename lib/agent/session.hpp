#pragma once

#include <optional>
#include <string>

#include "agent/backend_choice.hpp"
#include "agent/outbox.hpp"
#include "agent/timeline.hpp"
#include "sys/worker.hpp"
#include "window/window.hpp"

namespace profrun::agent {

/// What every window of a process works with.
struct Equipment {
  protocol::Settings settings;
  Outbox& outbox;
  Timeline& timeline;
  capture::Framework& framework;
  sys::Worker saver;
};

/// One open window: runs its backend, tells the launcher how it goes, and saves it.
class Session {
 public:
  /// Opens. If `step_is_over`, only a `host` window can still claim that step.
  Session(Equipment& equipment, int rank, window::Plan plan, window::Step step, bool step_is_over);

  /// Gives whether a backend has now started that could not before.
  bool before_step(window::Step step);
  void after_step(window::Step step, Interval interval);

  /// Stops the backend, and saves on another thread. `why` is a note on an early end.
  void close(const std::string& why = "");
  /// Stops the backend, and keeps nothing.
  void discard();

  [[nodiscard]] bool has_steps() const { return last_step_.has_value(); }
  [[nodiscard]] protocol::Backend backend() const { return update_.backend; }

 private:
  StartedBackend start();
  void adopt(StartedBackend started, window::Step step);
  void finish(bool keep);

  Equipment& equipment_;
  int rank_;
  protocol::WindowUpdate update_;
  StartedBackend started_;
  std::optional<window::Step> missed_step_;
  std::optional<window::Step> last_step_;
};

}  // namespace profrun::agent
