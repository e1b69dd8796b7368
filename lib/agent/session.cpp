#include "agent/session.hpp"

#include <unistd.h>

#include "capture/nvtx.hpp"
#include "sys/clock.hpp"
#include "trace/dump.hpp"

namespace profrun::agent {
namespace {

using protocol::WindowState;
using Outcome = capture::DeviceWait::Outcome;

constexpr window::Step most_steps_of_a_short_window = 100;
constexpr int most_steps_to_put_an_edge_off = 10;

void send(Outbox& outbox, int rank, const protocol::WindowUpdate& update) {
  update.duration ? outbox.send_anyway(rank, update) : outbox.send(update);
}

/// A capture that has stopped, on its way to the scratch directory.
struct Stopped {
  protocol::WindowUpdate update;
  std::unique_ptr<capture::Backend> backend;
  capture::CaptureResult result;

  void collect() {
    try {
      if (backend) backend->collect(result);
    } catch (const std::exception& error) {
      result.notes.push_back(std::string("records may be missing: ") + error.what());
    }
    update.dropped = result.dropped;
    update.notes.insert(update.notes.end(), result.notes.begin(), result.notes.end());
  }

  void save(Outbox& outbox, int rank) {
    try {
      trace::dump(result.trace, outbox.scratch().agent_trace(update.id));
      update.state = WindowState::saved;
    } catch (const std::exception& error) {
      update.notes.push_back(std::string("the trace could not be written: ") + error.what());
    }
    send(outbox, rank, update);
  }
};

}  // namespace

Session::Session(CaptureContext& context, int rank, window::Plan plan, window::Step step,
                 Moment moment)
    : context_(context),
      rank_(rank),
      update_{.id = std::to_string(::getpid()) + "-" + std::to_string(sys::wall_now().count()),
              .end = plan.end} {
  const Nanos began = sys::monotonic_now();
  // The last window's backend may still be letting go of CUPTI.
  if (context_.settings.backend != protocol::Backend::torch) {
    context_.saver.drain(std::chrono::seconds(10));
  }
  if (moment == Moment::outside_steps) update_.duration.emplace();
  StartedBackend started = start();
  if (moment == Moment::after_step && started.backend) {
    missed_step_ = step;
    update_.notes.push_back("step " + std::to_string(step) +
                            " had ended before the program first called profrun; a range around "
                            "it would have opened the window in time");
  }
  adopt(std::move(started), missed_step_ ? step + 1 : step);
  opened_at_ = sys::monotonic_now();
  update_.overhead = opened_at_ - began;
}

StartedBackend Session::start() {
  return start_backend(context_.settings, context_.device,
                       context_.outbox.scratch().torch_trace(update_.id));
}

void Session::adopt(StartedBackend started, window::Step step) {
  started_ = std::move(started);
  update_.backend = started_.kind;
  update_.reason = started_.reason;
  update_.cupti_taken = started_.is_cupti_taken;
  update_.device_blocked |= started_.is_device_blocked;
  update_.start = step;
  last_step_.reset();
  if (started_.kind == protocol::Backend::torch) {
    profiled_thread_ = std::this_thread::get_id();
    memory_.emplace(update_.end && *update_.end - step <= most_steps_of_a_short_window,
                    capture::python::cut_full_window_soon);
  }
  if (started_.kind == protocol::Backend::cuda) capture::nvtx::mark_rank(rank_);
  // With --step-range, NVTX leads back to us.
  context_.timeline.open(started_.kind == protocol::Backend::cuda &&
                         context_.settings.step_range.empty() && context_.settings.nvtx_ranges);
  send(context_.outbox, rank_, update_);
}

bool Session::before_step(window::Step step) {
  // A framework may say only now at which step it resumes.
  if (!last_step_ && step != missed_step_) update_.start = step;
  if (started_.backend) started_.backend->next_step();
  if (!started_.retry || capture::is_capturing_graph()) return false;
  StartedBackend again = start();
  if (!again.backend) {
    blocked_starts_ += again.is_device_blocked ? 1 : 0;
    started_.retry = again.retry && blocked_starts_ < most_steps_to_put_an_edge_off;
    update_.reason = again.reason;
    update_.cupti_taken = again.is_cupti_taken;
    update_.device_blocked |= again.is_device_blocked;
    return again.is_device_blocked;
  }
  if (step > update_.start) {
    update_.notes.push_back("capture began at step " + std::to_string(step) + ", not " +
                            std::to_string(update_.start) + ", because until then " +
                            update_.reason);
  }
  adopt(std::move(again), step);
  return true;
}

void Session::after_step(window::Step step, Interval interval) {
  if (step == missed_step_) return;
  last_step_ = step;
  context_.timeline.add(trace::Kind::step, std::string(trace::step_prefix) + std::to_string(step),
                        interval);
  if (profiled_thread_ && profiled_thread_ != std::this_thread::get_id()) {
    profiled_thread_.reset();
    update_.notes.emplace_back(
        "operators are missing: steps ran on another thread than the one that opened the window");
  }
  is_full_ = (memory_ && memory_->after_step()) || context_.timeline.is_nearly_full() ||
             (started_.backend && started_.backend->is_nearly_full());
}

Outcome Session::wait_for_device() {
  if (!started_.backend || started_.kind == protocol::Backend::jax) return Outcome::not_asked;
  try {
    return context_.device.wait();
  } catch (const std::runtime_error& error) {
    update_.notes.push_back(std::string("the GPU could not be synchronized: ") + error.what());
    return Outcome::not_asked;
  }
}

bool Session::prepare_to_close() {
  const Nanos began = sys::monotonic_now();
  const Outcome outcome = wait_for_device();
  update_.overhead += sys::monotonic_now() - began;
  if (outcome == Outcome::blocked && !update_.duration) {
    blocked_end_ = blocked_end_.value_or(next_step());
    if (next_step() - *blocked_end_ < most_steps_to_put_an_edge_off) return false;
  }
  device_at_end_ = outcome;
  return true;
}

void Session::close(const std::string& why) {
  const window::Step end = next_step();
  update_.partial = !why.empty() && update_.end && end < *update_.end;
  if (update_.partial || (!why.empty() && !last_step_ && !update_.duration))
    update_.notes.push_back(why);
  update_.end = end;
  finish(true);
}

void Session::cut_short(const std::string& why) {
  update_.end = next_step();
  update_.partial = true;
  update_.notes.push_back(why);
  finish(true);
}

void Session::discard() { finish(false); }

void Session::finish(bool keep) {
  const Nanos began = sys::monotonic_now();
  if (update_.duration) update_.duration = began - opened_at_;
  memory_.reset();
  context_.timeline.end_nvtx();
  auto stopped = std::make_shared<Stopped>();
  stopped->result = context_.timeline.close();
  stopped->result.trace.rank = rank_;
  const Outcome device = device_at_end_ ? *device_at_end_ : wait_for_device();
  const std::string blockage = capture::DeviceWait::blockage;
  if (blocked_end_ && next_step() > *blocked_end_) {
    update_.notes.push_back("the window ended at step " + std::to_string(next_step()) + ", not " +
                            std::to_string(*blocked_end_) + ", because until then " + blockage);
  }
  if (device == Outcome::blocked)
    update_.notes.push_back("the last records may be missing, because " + blockage);
  try {
    if (started_.backend) started_.backend->stop(device == Outcome::idle);
  } catch (const std::exception& error) {
    update_.notes.push_back("the " + std::string(name_of(update_.backend)) +
                            " backend could not stop: " + error.what());
  }
  update_.overhead += sys::monotonic_now() - began;
  update_.state = keep ? WindowState::closed : WindowState::discarded;
  send(context_.outbox, rank_, update_);

  stopped->update = update_;
  stopped->backend = std::move(started_.backend);
  context_.saver.post([stopped, keep, rank = rank_, &outbox = context_.outbox] {
    stopped->collect();
    if (keep) stopped->save(outbox, rank);
  });
}

}  // namespace profrun::agent
