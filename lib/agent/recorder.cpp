#include "agent/recorder.hpp"

#include <unistd.h>

#include <algorithm>

#include "protocol/json_fields.hpp"
#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

using capture::is_capturing_graph;
using protocol::ControlPage;
using window::Edge;
using AtOnce = protocol::Order::AtOnce;
using Moment = Session::Moment;

/// A bare FIFO in $PROFRUN_PIPE has nothing beside it. It still gets steps and metrics.
protocol::Settings read_settings(const protocol::Scratch& scratch) {
  return protocol::from_json<protocol::Settings>(sys::read_file(scratch.settings()).value_or("{}"));
}

std::unique_ptr<sys::SharedMemory> map_control_page(const protocol::Scratch& scratch) {
  if (!std::filesystem::exists(scratch.control_page())) return nullptr;
  return std::make_unique<sys::SharedMemory>(scratch.control_page(), sizeof(ControlPage),
                                             sys::SharedMemory::Mode::attach);
}

}  // namespace

Recorder::Recorder(Outbox& outbox, Timeline& timeline)
    : context_{read_settings(outbox.scratch()), outbox, timeline},
      control_(map_control_page(outbox.scratch())),
      clock_offset_(control_ ? page()->clock_offset() : sys::wall_now() - sys::monotonic_now()),
      pid_(::getpid()) {}

std::chrono::microseconds Recorder::journal_time() const {
  return std::chrono::floor<std::chrono::microseconds>(sys::monotonic_now() + clock_offset_);
}

ControlPage* Recorder::page() const {
  return control_ ? static_cast<ControlPage*>(control_->data()) : nullptr;
}

void Recorder::set_rank(int rank) {
  if (std::exchange(rank_, rank) == rank) return;
  if (control_) {
    page()->leave(pid_);
    // A rank that is started again does not repeat the windows of its earlier attempts.
    orders_seen_ = page()->served(rank);
  }
  rearm();
}

void Recorder::rearm() {
  if (session_) std::exchange(session_, nullptr)->discard();
  const auto& start = settings().start;
  window_ = start && is_selected() ? window::Window(window::Plan{*start, settings().end})
                                   : window::Window();
}

void Recorder::on_renumbering() {
  const auto& start = settings().start;
  if (start && window_.open() == window::Plan{*start, settings().end} &&
      !window_.has_captured_step())
    rearm();
}

bool Recorder::is_selected() const { return rank_ && settings().ranks.contains(*rank_); }

void Recorder::take_orders(window::Step step) {
  if (!control_ || !rank_) return;
  last_begun_ = step;
  for (const protocol::Order& order :
       page()->begin_step(step, orders_seen_, {*rank_, pid_}, settings().ranks)) {
    take(order, step);
  }
}

void Recorder::take(const protocol::Order& order, window::Step step) {
  if (!rank_ || !order.ranks.contains(*rank_)) return;
  latest_order_ = order;
  has_opened_at_once_ = false;
  if (order.start) {
    window_.request({*order.start, order.end});
  } else {
    window_.stop_at(order.end.value_or(step));
  }
}

bool Recorder::has_edge_outside_steps(bool is_training) {
  if (!control_ || disabled_) return false;
  for (const protocol::Order& order : page()->read(orders_seen_, settings().ranks)) take(order, 0);
  if (latest_order_.at_once == AtOnce::none) return false;
  // An open window with an end has been told to stop, even if another order has followed.
  if (const auto& plan = window_.open()) return plan->end && keeps_empty_window_;
  return latest_order_.start && window_.has_requests() && !has_opened_at_once_ &&
         (latest_order_.at_once == AtOnce::all || !is_training);
}

bool Recorder::follow_outside_steps(window::Step step, bool is_training) {
  if (!has_edge_outside_steps(is_training)) return false;
  if (const auto& plan = window_.open())
    return follow_window(plan->end.value_or(step), Moment::outside_steps);
  has_opened_at_once_ =
      follow_window(std::max(step, latest_order_.start.value_or(0)), Moment::outside_steps);
  return has_opened_at_once_;
}

bool Recorder::await_steps() {
  const std::optional<window::Plan> plan = window_.open();
  if (!session_ || !plan || !has_opened_at_once_ || latest_order_.at_once == AtOnce::all)
    return false;
  std::exchange(session_, nullptr)->discard();
  (void)window_.stop();
  window_.request(*plan);
  return true;
}

bool Recorder::before_step(window::Step step, bool step_is_over) {
  take_orders(step);
  bool acted = follow_window(step, step_is_over ? Moment::after_step : Moment::before_step);
  if (session_ && !acted && !step_is_over) acted = session_->before_step(step);
  if (session_ && !step_is_over) context_.timeline.begin_step(step);
  return acted;
}

bool Recorder::follow_window(window::Step step, Moment moment) {
  bool acted = false;
  for (;;) {
    // An edge may synchronize the GPU, or have Nsight do so, and waits while a graph is recorded.
    if (!window_.has_edge_before(step) || is_capturing_graph()) return acted;
    if (window_.open() && !may_close()) return true;
    if (window_.before_step(step) == Edge::close) {
      close();
    } else if (disabled_) {
      note("this process was forked while its parent was capturing, so it cannot capture");
    } else if (const auto& plan = window_.open()) {
      session_ = std::make_unique<Session>(context_, rank_.value_or(0), *plan, step, moment);
      keeps_empty_window_ = moment == Moment::outside_steps;
    }
    acted = true;
  }
}

bool Recorder::after_step(window::Step step, Interval interval) {
  context_.device.set_step_time(interval.end - interval.start);
  if (session_) session_->after_step(step, interval);
  context_.timeline.end_step();
  if (control_ && rank_ && !window_.has_requests()) page()->set_served(*rank_, orders_seen_);
  const auto& plan = window_.open();
  if (plan && plan->ends_by(step + 1)) {
    if (is_capturing_graph()) return false;
    if (!may_close() && !session_->is_full()) return true;
  }
  if (window_.after_step(step) != Edge::close)
    return session_ && session_->is_full() && cut(CutCause::at_memory_bound);
  close();
  return true;
}

bool Recorder::start(window::Step step) {
  if (!is_selected()) return false;
  if (window_.busy()) {
    note("start_profile() was ignored: a window is already open or pending");
    return false;
  }
  window_.request(window::on_demand(step, settings().delay_iterations, settings().max_iterations));
  if (!follow_window(step, Moment::before_step)) return false;
  keeps_empty_window_ = true;
  context_.timeline.begin_step(step);
  return true;
}

bool Recorder::stop() {
  if (!window_.busy() && is_selected()) note("stop_profile() was ignored: no window is open");
  if (const auto step = last_begun_;
      step && window_.open() && (is_capturing_graph() || !may_close())) {
    window_.stop_at(*step + 1);
    return true;
  }
  if (window_.stop() != Edge::close) return false;
  close();
  return true;
}

bool Recorder::yield_to_program_profiler() {
  const bool collides = session_ && session_->backend() != protocol::Backend::host;
  if (collides) {
    if (!session_->has_steps()) note("a window was given up: the program started its own profiler");
    close("the window was cut short because the program started its own profiler");
    (void)window_.stop();
  }
  // A backend lets go of CUPTI on the saver's thread.
  context_.saver.drain(std::chrono::seconds(10));
  return collides;
}

bool Recorder::cut(CutCause cause) {
  const std::optional<window::Plan> plan = window_.open();
  if (!session_ || !plan || is_capturing_graph()) return false;
  const std::unique_ptr<Session> session = std::exchange(session_, nullptr);
  (void)window_.stop();
  if (cause == CutCause::at_memory_bound) {
    note(
        "a window was closed early, and kept, so that it would not run the job out of memory; "
        "capture fewer steps, with --end or --max-iterations");
    session->cut_short("the window was cut short at the bound on its memory");
  } else if (session->has_steps() || keeps_empty_window_) {
    session->cut_short("the window was cut short because the thread that opened it ended");
  } else {
    session->discard();
    window_.request(*plan);
    note("a window lacks the start of its first step: the thread that had opened it ended");
  }
  return true;
}

bool Recorder::scratch_was_repaired() {
  const uint32_t repairs = control_ ? page()->repairs() : 0;
  return std::exchange(repairs_seen_, repairs) != repairs;
}

void Recorder::shutdown() {
  close("the job ended inside the window");
  window_ = window::Window();
  control_.reset();
  capture::notice_exit();
  if (context_.saver.drain(std::chrono::seconds(10))) return;
  const std::string place = context_.outbox.scratch().root.string();
  note("the rank's exit is waiting for a window's trace to be written to " + place);
  if (!context_.saver.drain(std::chrono::seconds(110)))
    note("writing a window's trace to " + place + " stalled for two minutes, and was given up");
}

void Recorder::close(const std::string& why) {
  const std::unique_ptr<Session> session = std::exchange(session_, nullptr);
  if (!session) return;
  // A window that opened for a step which never came has nothing to show.
  if (session->has_steps() || keeps_empty_window_) {
    session->close(why);
  } else {
    session->discard();
  }
}

void Recorder::note(const std::string& text) {
  context_.outbox.send_anyway(rank_.value_or(0), protocol::Note{text});
}

}  // namespace profrun::agent
