#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/trace/nesting.hpp"

namespace profrun::analysis {

using trace::Nanos;

/// Each time is that during which at least one such event ran, so overlap counts once.
struct GpuTotals {
  int64_t events = 0;
  Nanos span{};  ///< From the first event's start to the last one's end.
  Nanos busy{};
  Nanos compute{};
  Nanos communication{};
  Nanos exposed_communication{};  ///< With no compute kernel running beside it.

  [[nodiscard]] Nanos idle() const { return span - busy; }
};

struct DeviceTotals {
  int device = 0;
  GpuTotals totals;
};

/// Durations are summed, so overlap counts twice.
struct WorkRow {
  std::string name;
  int64_t calls = 0;
  Nanos total{};
  int64_t bytes = -1;  ///< Negative unless every call's size is known.
};

struct Gap {
  int device = 0;
  Nanos start{};  ///< Since the trace's first device event.
  Nanos duration{};
  std::string host;  ///< What the host was doing; empty if the trace does not say.
};

/// A trace from where the work of its first step ends. Ranks' profilers start at different moments,
/// and in the first step the early ones wait for the late ones.
struct LaterSteps {
  int64_t steps = 0;  ///< Zero if the trace marks fewer than two, and then the rest is empty.
  GpuTotals totals;
  std::vector<Gap> gaps;  ///< Those of the longest that lie here.
};

/// Tables are sorted by total time, but for `steps`.
struct GpuBreakdown {
  GpuTotals totals;  ///< With all devices on one timeline.
  std::vector<DeviceTotals> devices;
  std::vector<WorkRow> kernels;
  std::vector<WorkRow> copies;    ///< And memsets.
  std::vector<WorkRow> steps;     ///< By the step that launched the work.
  std::vector<WorkRow> ranges;    ///< By the innermost range around the launch.
  std::vector<WorkRow> overhead;  ///< Lazy loading, and CUPTI's own work.
  std::vector<Gap> gaps;          ///< The longest.
  LaterSteps later;
};

/// None if the trace has no device work.
std::optional<GpuBreakdown> gpu_breakdown(const trace::Trace& trace, const Launches& launches);

/// Whether a kernel is NCCL's or RCCL's.
bool is_collective(std::string_view kernel);

}  // namespace profrun::analysis
