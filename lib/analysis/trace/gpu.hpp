#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/trace/communication.hpp"
#include "analysis/trace/idle_time.hpp"

namespace profrun::analysis {

/// Each duration is the time in which at least one event of its kind ran, so overlap counts once.
struct GpuTotals {
  int64_t events = 0;
  Nanos span{};  ///< From the first event's start to the last one's end.
  Nanos busy{};
  Nanos compute{};
  Nanos communication{};
  Nanos exposed_communication{};  ///< Communication while no compute kernel ran.

  [[nodiscard]] Nanos idle() const { return span - busy; }
  PROFRUN_FIELDS(events, span, busy, compute, communication, exposed_communication)
};

struct DeviceTotals {
  int device = 0;
  GpuTotals totals;
  PROFRUN_FIELDS(device, totals)
};

/// The device work of one name. Durations are summed, so overlap counts twice.
struct WorkRow {
  std::string name;
  int64_t calls = 0;
  Nanos total{};
  int64_t bytes = -1;  ///< Negative unless every call's size is known.
  PROFRUN_FIELDS(name, calls, total, bytes)
};

/// A time in which a device had no work.
struct Gap {
  int device = 0;
  Nanos start{};  ///< Since the trace's first device event.
  Nanos duration{};
  std::string host;  ///< What the host was doing; empty if the trace does not say.
  PROFRUN_FIELDS(device, start, duration, host)
};

/// The part of a trace after its first step's device work. The first step misleads: the ranks'
/// profilers start at different moments, so the early ranks wait there for the late ones.
struct LaterSteps {
  int64_t steps = 0;  ///< Zero, with the rest empty, if the trace has fewer than two steps.
  GpuTotals totals;
  std::vector<Gap> gaps;  ///< The longest gaps in this part.
  IdleTime idle;
  std::vector<WorkRow> kernels;
  std::vector<Nanos> step_times;  ///< From the end of one step's work to the end of the next's.
  PROFRUN_FIELDS(steps, totals, gaps, idle, kernels, step_times)
};

/// How the program launches its kernels, so that no advice repeats what it does already.
struct LaunchHabits {
  Nanos median_kernel{};
  bool uses_graphs = false;
  bool is_compiled = false;
  bool has_fused_optimizer = false;
  bool is_jax = false;
  PROFRUN_FIELDS(median_kernel, uses_graphs, is_compiled, has_fused_optimizer, is_jax)
};

/// `steps` is in order of step number, and the other tables are sorted by total time.
struct GpuBreakdown {
  GpuTotals totals;  ///< With all devices on one timeline.
  std::vector<DeviceTotals> devices;
  std::vector<WorkRow> kernels;
  std::vector<WorkRow> copies;    ///< Copies and memsets.
  std::vector<WorkRow> steps;     ///< By the step that launched the work.
  std::vector<WorkRow> ranges;    ///< By the innermost range around the launch.
  std::vector<WorkRow> overhead;  ///< Lazy loading, and CUPTI's own work.
  std::vector<Gap> gaps;          ///< The longest few.
  IdleTime idle;                  ///< Of `totals`.
  LaterSteps later;
  /// Those of the later steps, if there are such steps.
  std::vector<CollectiveKernel> collectives;
  LaunchHabits launches;
  PROFRUN_FIELDS(totals, devices, kernels, copies, steps, ranges, overhead, gaps, idle, later,
                 collectives, launches)
};

/// None if the trace has no device work.
std::optional<GpuBreakdown> gpu_breakdown(const trace::Trace& trace, const Launches& launches);

}  // namespace profrun::analysis
