#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>

#include "agent/step_clock.hpp"
#include "capture/backend.hpp"

namespace profrun::agent {

/// Keeps the steps, ranges and phases of an open window as spans, and mirrors them to NVTX when
/// asked to. Any thread may call it.
class Timeline {
 public:
  void open(bool mirror_to_nvtx);
  /// Ends the NVTX ranges that are open on this thread.
  void end_nvtx();
  capture::CaptureResult close();

  /// Cheap enough to ask for every range.
  [[nodiscard]] bool is_open() const { return open_.load(std::memory_order_relaxed); }
  /// Whether it will soon have to drop spans.
  [[nodiscard]] bool is_nearly_full();
  /// Times are on the monotonic clock. What began before the window is cut to fit.
  void add(trace::Kind kind, std::string_view name, Interval interval);

  void begin_step(int64_t step);
  void end_step();
  /// Gives whether end_range() must follow.
  bool begin_range(const std::string& name);
  static void end_range();
  void begin_phase(Slot slot);
  void end_phase(Slot slot);

 private:
  void end_nvtx_phase(Slot slot);
  void begin_nvtx_phase(Slot slot);

  std::atomic<bool> open_ = false;
  std::atomic<bool> nvtx_ = false;
  std::mutex mutex_;
  capture::CaptureResult result_;
  Nanos opened_{};
  bool in_nvtx_step_ = false;
  std::array<std::optional<uint64_t>, static_cast<size_t>(rest_slot)> nvtx_phases_;
};

}  // namespace profrun::agent
