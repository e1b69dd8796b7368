#include "report/window_traces.hpp"

#include "analysis/wording.hpp"
#include "stats/snapshot/codec.hpp"
#include "store/trace_files.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"
#include "trace/reader.hpp"

namespace profrun::report {
namespace {

namespace fs = std::filesystem;

/// A program that only writes to the pipe has no agent, so its trace is made from its steps.
trace::Trace trace_of_pipe_steps(const stats::Window& window, int rank) {
  trace::Trace steps;
  steps.rank = rank;
  for (const stats::Window::PipeStep& step : window.pipe_steps) {
    if (steps.spans.empty()) steps.base = step.start;
    steps.spans.push_back(
        {.start = step.start - steps.base,
         .duration = step.duration,
         .name = steps.names.intern(std::string(trace::step_prefix) + std::to_string(step.step)),
         .kind = trace::Kind::step});
  }
  return steps;
}

/// The reports are written again after every window, so analyses are cached in the scratch
/// directory for as long as that exists. Only the build that wrote one can read it.
std::string encoded_analysis(const stats::Window& window, const fs::path& path) {
  std::error_code ignored;
  const auto build = fs::last_write_time("/proc/self/exe", ignored).time_since_epoch().count();
  const fs::path cache = fs::path(window.scratch) /
                         ("window-" + window.update.id + "." + std::to_string(build) + ".analysis");
  if (auto cached = window.scratch.empty() ? std::nullopt : sys::read_file(cache)) return *cached;
  std::string bytes = sys::run_isolated(
      [&] { return stats::codec::to_bytes(analysis::analyse(trace::read(path))); });
  try {
    if (fs::is_directory(window.scratch)) sys::replace_file(cache, bytes);
  } catch (const std::system_error&) {
    return bytes;  // Without the cache, the next report only takes longer.
  }
  return bytes;
}

TraceOutcome gather(const stats::Window& window, int rank, const store::Directory& directory,
                    const store::Secrets& secrets) {
  const fs::path path = directory.root / window.trace;
  TraceOutcome outcome;
  try {
    if (!window.scratch.empty()) {
      store::save_agent_trace({window.scratch}, window.update.id, path, secrets);
    } else if (!fs::exists(path)) {
      store::save_trace(trace_of_pipe_steps(window, rank), path, secrets);
    }
    outcome.exists = true;
    // The other backends record only steps and ranges, which give no tables.
    if (window.update.backend == protocol::Backend::torch ||
        window.update.backend == protocol::Backend::jax ||
        window.update.backend == protocol::Backend::cupti) {
      outcome.analysis =
          stats::codec::from_bytes<analysis::TraceAnalysis>(encoded_analysis(window, path));
    }
  } catch (const std::exception& error) {
    outcome.problem =
        window.trace + (outcome.exists ? " cannot be read: " : " was not saved: ") + error.what();
  }
  return outcome;
}

bool lacks_kernels(const stats::Rank& rank, const stats::Window& window,
                   const analysis::TraceAnalysis& trace) {
  if (trace.gpu && !trace.gpu->kernels.empty()) return false;
  // Without CUPTI, torch.profiler records no launches either, and goes on in silence.
  const bool has_steps_on_gpu = window.update.backend == protocol::Backend::torch &&
                                rank.trains_on_gpu() && window.end() > window.start();
  return trace.has_kernel_launches || has_steps_on_gpu;
}

}  // namespace

Traces gather_traces(const stats::Run& run, const store::Directory& directory,
                     const store::Secrets& secrets) {
  Traces traces;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (window.trace.empty()) continue;
      TraceOutcome& outcome = traces[window.trace] = gather(window, number, directory, secrets);
      outcome.lacks_kernels = outcome.analysis && lacks_kernels(rank, window, *outcome.analysis);
    }
  }
  return traces;
}

std::vector<std::string> traced_window_ids(const stats::Run& run) {
  std::vector<std::string> ids;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (!window.trace.empty()) ids.push_back(window.update.id);
    }
  }
  return ids;
}

std::string extent_text(const stats::Window& window) {
  if (!window.is_outside_steps()) return analysis::steps_text(window.start(), window.end());
  const double seconds = window.update.duration.value_or(protocol::Seconds{}).count();
  return (seconds > 0 ? analysis::duration_text(seconds) : "the time") + " from " +
         analysis::duration_text(window.opened_at.count());
}

const TraceOutcome& outcome_of(const Traces& traces, const stats::Window& window) {
  static const TraceOutcome none;
  const auto found = traces.find(window.trace);
  return found != traces.end() ? found->second : none;
}

}  // namespace profrun::report
