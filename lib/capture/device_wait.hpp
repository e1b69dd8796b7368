#pragma once

#include <chrono>
#include <functional>
#include <future>

#include "capture/backend.hpp"

namespace profrun::capture {

/// Waits at a window's edge until the GPU has caught up with the host, so that the trace begins and
/// ends with the host's step.
///
/// A receive that the program has posted early ends only once the program goes on, so synchronizing
/// could deadlock. Another thread therefore does it, and the wait is given up when the GPU has made
/// no progress for a while.
class DeviceWait {
 public:
  enum class Outcome {
    idle,
    not_asked,  ///< There is no GPU, or a synchronization could break a graph that is being
                ///< recorded.
    blocked,
  };

  /// The cause of Outcome::blocked, for the user.
  static constexpr const char* blockage =
      "the GPU had work that did not end while the program stood still, such as a posted receive";

  /// Throws if CUDA reports an error.
  Outcome wait();
  /// For a backend that is about to start. Throws DeviceBlocked if the GPU is blocked.
  void wait_before_start();
  void set_step_time(std::chrono::nanoseconds time) { step_time_ = time; }

 private:
  /// Gives false if the GPU has stood still for `patience` first.
  bool await_synchronization(std::chrono::nanoseconds patience);

  std::future<void> synchronization_;
  std::chrono::nanoseconds step_time_{};
  bool was_blocked_ = false;
};

/// What synchronizes all of the process's contexts through the driver, on any thread. Empty if it
/// has none.
std::function<void()> synchronizer_of_contexts();

}  // namespace profrun::capture
