#pragma once

#include <memory>
#include <optional>

#include "agent/private.hpp"
#include "agent/session.hpp"
#include "protocol/control_page.hpp"
#include "sys/files.hpp"
#include "window/window.hpp"

namespace profrun::agent {

/// Opens and closes this rank's windows, as the schedule, the launcher and the program ask.
/// Methods that give a bool say whether capture opened or closed, which takes time out of a step.
class Recorder {
 public:
  Recorder(Outbox& outbox, Timeline& timeline);

  /// A new rank drops what was captured under the old one.
  void set_rank(int rank);
  /// Starts over, because the steps so far were not the program's own.
  void rearm();
  /// The step under way has another number after all. If it has opened the scheduled window, that
  /// waits for its own first step again.
  void on_renumbering();

  bool before_step(window::Step step, bool step_is_over);
  bool after_step(window::Step step, Interval interval);

  /// For a process that has ended no step: reads the orders, and gives whether one is due at once.
  bool has_edge_outside_steps(bool is_training);
  /// Carries that order out. `step` is the number that a first step would have.
  bool follow_outside_steps(window::Step step, bool is_training);
  /// The process turns out to train, so a window that opened early waits for its steps after all.
  bool await_steps();

  /// The program's own requests, made during `step`.
  bool start(window::Step step);
  bool stop();
  /// Closes early, because the program is about to start a profiler that ours would collide with.
  bool yield_to_program_profiler();
  bool cut(CutCause cause);
  /// Closes what is open, and waits until it is saved.
  void shutdown();

  [[nodiscard]] const protocol::Settings& settings() const { return context_.settings; }
  /// Now, on the clock of the launcher's journal.
  [[nodiscard]] std::chrono::microseconds journal_time() const;
  /// Whether the launcher has had to put the scratch directory back since the last call.
  bool scratch_was_repaired();
  /// For a process forked while its parent was capturing.
  void disable() { disabled_ = true; }

 private:
  [[nodiscard]] bool is_selected() const;
  [[nodiscard]] protocol::ControlPage* page() const;
  bool may_close() { return !session_ || session_->prepare_to_close(); }
  void take_orders(window::Step step);
  void take(const protocol::Order& order, window::Step step);
  bool follow_window(window::Step step, Session::Moment moment);
  void close(const std::string& why = "");
  void note(const std::string& text);

  CaptureContext context_;
  std::unique_ptr<sys::SharedMemory> control_;
  Nanos clock_offset_;
  int32_t pid_;
  uint16_t orders_seen_ = 0;
  uint32_t repairs_seen_ = 0;
  std::optional<int> rank_;
  window::Window window_;
  std::unique_ptr<Session> session_;
  bool keeps_empty_window_ = false;  ///< The open one is kept even without a step.
  protocol::Order latest_order_;
  bool has_opened_at_once_ = false;  ///< For the latest order.
  bool disabled_ = false;
  std::optional<window::Step> last_begun_;
};

}  // namespace profrun::agent
