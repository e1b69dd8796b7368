#pragma once

#include "analysis/trace/idle_time.hpp"

namespace profrun::analysis {

/// A time in which the host could launch nothing.
struct HostWait : Interval {
  IdleReason reason = IdleReason::synchronize;
  const trace::Span* span = nullptr;
  const trace::Span* copy = nullptr;  ///< The device's side of a blocking copy.
};

/// Of the threads that launch kernels. Others, such as NCCL's watchdog, hold nothing up by waiting.
struct HostWaits {
  HostWaits(const HostTimeline& host, const Work& work);

  Cover<HostWait> for_loader{{}};
  Cover<HostWait> for_device{{}};  ///< Synchronizations and blocking copies.
  Cover<HostWait> for_profiler{{}};
};

}  // namespace profrun::analysis
