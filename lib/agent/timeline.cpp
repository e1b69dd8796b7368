#include "agent/timeline.hpp"

#include <sys/syscall.h>
#include <unistd.h>

#include <utility>

#include "capture/nvtx.hpp"
#include "sys/clock.hpp"

namespace profrun::agent {
namespace {

namespace nvtx = capture::nvtx;

/// So many spans take 56 MiB.
constexpr size_t max_spans = size_t{1} << 20U;

thread_local int nvtx_depth = 0;

}  // namespace

void Timeline::open(bool mirror_to_nvtx) {
  const std::lock_guard lock(mutex_);
  result_ = {};
  opened_ = sys::monotonic_now();
  result_.trace.base = sys::wall_now();
  result_.trace.pid = ::getpid();
  nvtx_ = mirror_to_nvtx;
  open_ = true;
}

void Timeline::end_nvtx() {
  end_step();
  const std::lock_guard lock(mutex_);
  nvtx_ = false;
  while (nvtx_depth > 0) end_range();
  for (size_t slot = 0; slot < nvtx_phases_.size(); ++slot) end_nvtx_phase(static_cast<Slot>(slot));
}

capture::CaptureResult Timeline::close() {
  const std::lock_guard lock(mutex_);
  open_ = false;
  return std::exchange(result_, {});
}

bool Timeline::is_nearly_full() {
  const std::lock_guard lock(mutex_);
  return result_.trace.spans.size() >= max_spans / 8 * 7;
}

void Timeline::add(trace::Kind kind, std::string_view name, Interval interval) {
  const std::lock_guard lock(mutex_);
  if (!open_ || (interval.end < opened_ && kind != trace::Kind::step)) return;
  if (result_.trace.spans.size() == max_spans) {
    ++result_.dropped;
    return;
  }
  const Nanos start = std::max(interval.start, opened_);
  result_.trace.spans.push_back({.start = start - opened_,
                                 .duration = std::max(interval.end - start, Nanos{}),
                                 .track = ::syscall(SYS_gettid),
                                 .name = result_.trace.names.intern(name),
                                 .kind = kind});
}

void Timeline::begin_step(int64_t step) {
  if (!nvtx_) return;
  end_step();
  nvtx::push_step(step);
  in_nvtx_step_ = true;
}

void Timeline::end_step() {
  if (std::exchange(in_nvtx_step_, false)) nvtx::pop_profrun_range();
}

bool Timeline::begin_range(const std::string& name) {
  if (!nvtx_) return false;
  nvtx::push(name.c_str());
  ++nvtx_depth;
  return true;
}

void Timeline::end_range() {
  if (nvtx_depth == 0) return;
  --nvtx_depth;
  nvtx::pop();
}

void Timeline::begin_phase(Slot slot) {
  if (!nvtx_ || slot >= rest_slot) return;
  const std::lock_guard lock(mutex_);
  if (slot != Slot::gc && slot != Slot::wait) end_nvtx_phase(Slot::forward);
  begin_nvtx_phase(slot);
}

void Timeline::end_phase(Slot slot) {
  if (!nvtx_ || slot >= rest_slot) return;
  const std::lock_guard lock(mutex_);
  end_nvtx_phase(slot);
  // NVTX cannot wait to see what follows a fetch.
  if (slot == Slot::data) begin_nvtx_phase(Slot::forward);
}

void Timeline::begin_nvtx_phase(Slot slot) {
  const auto index = static_cast<size_t>(slot);
  if (nvtx_phases_[index]) return;
  nvtx_phases_[index] = nvtx::start(std::string(name_of(slot)).c_str());
}

void Timeline::end_nvtx_phase(Slot slot) {
  if (const auto range = std::exchange(nvtx_phases_[static_cast<size_t>(slot)], std::nullopt)) {
    nvtx::end(*range);
  }
}

}  // namespace profrun::agent
