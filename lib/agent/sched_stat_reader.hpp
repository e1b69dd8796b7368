#pragma once

#include <chrono>
#include <optional>
#include <thread>

#include "protocol/event.hpp"
#include "sys/guest_fd.hpp"

namespace profrun::agent {

/// Measures how the host treats the training thread: how long it ran, how long it was ready without
/// a CPU, and how fast that CPU is. What falls into a wait for other ranks is left out, since it
/// would make a waiting rank's work look shorter.
class SchedStatReader {
 public:
  using Nanos = std::chrono::nanoseconds;

  void begin_wait();
  void end_wait();
  /// Call on the training thread. Covers the time since it last gave a reading. Gives none if that
  /// was very recent, since one costs a few microseconds, or if the kernel does not say.
  std::optional<protocol::Cpu> take(Nanos now, bool is_on_gpu);

 private:
  struct Totals {
    Nanos running{};
    Nanos queued{};
  };
  [[nodiscard]] std::optional<Totals> read();

  sys::GuestFd file_;
  std::thread::id thread_;
  Nanos taken_at_{};
  std::optional<Totals>
      counted_;  ///< The kernel's totals, up to what has been reported or left out.
  std::optional<Totals> before_wait_;
  int waits_ = 0;
};

}  // namespace profrun::agent
