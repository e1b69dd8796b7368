#pragma once

#include "analysis/trace/host_timeline.hpp"
#include "sys/fields.hpp"

/// Which kernels communicate, and what a trace says of each.
namespace profrun::analysis {

/// One rank's kernel of a collective, or of a send or a receive.
struct CollectiveKernel {
  std::string kind;     ///< Such as "all_reduce".
  std::string group;    ///< The process group's name and purpose; empty if unknown.
  std::string members;  ///< Tells groups of one name apart.
  int64_t group_size = 0;
  int64_t bytes = -1;  ///< Negative if unknown.
  std::string step;    ///< The step that launched it; empty for none.
  Nanos end{};         ///< Since the Unix epoch, by the rank's own clock.
  Nanos duration{};
  Nanos exposed{};  ///< With no compute beside it.
  Nanos traced{};   ///< From the trace's first device work to its end.
  PROFRUN_FIELDS(kind, group, members, group_size, bytes, step, end, duration, exposed, traced)
};

/// By name id: the kernels of a known library of collectives, and those that only collectives'
/// operators launch.
std::vector<bool> communicating_names(const HostTimeline& host, const Work& work);

/// In the order of their launches. If some lie in steps, the others are left out: they were
/// launched before the profiler started.
std::vector<CollectiveKernel> collective_kernels(const HostTimeline& host, const Work& work,
                                                 const std::vector<bool>& communicates);

}  // namespace profrun::analysis
