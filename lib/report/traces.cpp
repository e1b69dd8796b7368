#include "report/traces.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "protocol/scratch.hpp"
#include "report/analysis_codec.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"
#include "trace/dump.hpp"
#include "trace/package.hpp"
#include "trace/reader.hpp"

namespace profrun::report {
namespace {

namespace fs = std::filesystem;

trace::Compression compression_for(const fs::path& path) {
  return path.extension() == ".gz" ? trace::Compression::gzip : trace::Compression::none;
}

void save_pipe_trace(const stats::Window& window, int rank, const fs::path& target) {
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
  sys::replace_file(target, [&](const fs::path& draft) {
    trace::package(steps, draft, compression_for(target));
  });
}

void save_agent_trace(const stats::Window& window, const fs::path& target) {
  const protocol::Scratch scratch{window.scratch};
  const fs::path own = scratch.agent_trace(window.update.id);
  const fs::path torch = scratch.torch_trace(window.update.id);
  const sys::Fd turn = sys::try_open_fd(own, O_RDWR);
  // `profrun report` and the launcher may both be at it.
  if (turn) ::flock(turn.get(), LOCK_EX);
  if (!fs::exists(own)) {
    if (fs::exists(target)) return;
    throw std::runtime_error("the file is not in the run directory");
  }
  // A file of that name is of a window that no longer counts, since its steps were replaced.
  sys::make_own_folder(target.parent_path());
  sys::replace_file(target, [&](const fs::path& draft) {
    const trace::Trace spans = trace::load_dump(own);
    if (!fs::exists(torch)) return trace::package(spans, draft, compression_for(target));
    trace::package_with(spans, torch, draft, compression_for(target));
  });
  fs::remove(torch);
  fs::remove(own);
}

/// While the launcher runs, reports are written again after every window: so analyses are kept.
std::string analysis_of(const stats::Window& window, const fs::path& path) {
  const fs::path kept = fs::path(window.scratch) / ("window-" + window.update.id + ".analysis");
  if (auto earlier = window.scratch.empty() ? std::nullopt : sys::read_file(kept)) return *earlier;
  std::string made =
      sys::run_isolated([&] { return encode(analysis::analyse(trace::read(path))); });
  try {
    if (fs::is_directory(window.scratch)) sys::replace_file(kept, made);
  } catch (const std::system_error&) {
    return made;
  }
  return made;
}

TraceOutcome gather(const stats::Window& window, int rank, const store::Directory& directory) {
  const fs::path path = directory.root / window.trace;
  TraceOutcome outcome;
  try {
    if (!window.scratch.empty()) {
      save_agent_trace(window, path);
    } else if (!fs::exists(path)) {
      sys::make_own_folder(path.parent_path());
      save_pipe_trace(window, rank, path);
    }
    outcome.exists = true;
    // Steps and ranges alone give no tables.
    if (window.update.backend == protocol::Backend::torch ||
        window.update.backend == protocol::Backend::cupti) {
      outcome.analysis = decode_analysis(analysis_of(window, path));
    }
  } catch (const std::exception& error) {
    outcome.problem =
        window.trace + (outcome.exists ? " cannot be read: " : " was not saved: ") + error.what();
  }
  return outcome;
}

}  // namespace

Traces gather_traces(const stats::Run& run, const store::Directory& directory) {
  Traces traces;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (!window.trace.empty()) traces[window.trace] = gather(window, number, directory);
    }
  }
  return traces;
}

const TraceOutcome& outcome_of(const Traces& traces, const stats::Window& window) {
  static const TraceOutcome none;
  const auto found = traces.find(window.trace);
  return found != traces.end() ? found->second : none;
}

}  // namespace profrun::report
