#pragma once

#include "launch/hang_guard.hpp"
#include "launch/monitor/monitor.hpp"
#include "launch/supervisor.hpp"
#include "launch/timed_windows.hpp"

namespace profrun::launch {

/// Answers the requests of `profrun ctl`, whichever way they have come.
struct Responder {
  void serve(const Request& request, const Reply& reply);

  SupervisorContext& context;
  const stats::Run& run;
  const protocol::ControlPage& page;
  const Orders& orders;
  TimedWindows& timed_windows;
  HangGuard& hang_guard;
  const Monitor& monitor;
};

}  // namespace profrun::launch
