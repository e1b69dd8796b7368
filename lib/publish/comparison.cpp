#include "publish/comparison.hpp"

#include <set>

#include "analysis/compare/trace_comparison.hpp"
#include "publish/trace_files.hpp"
#include "stats/snapshot/merge.hpp"
#include "sys/files.hpp"

namespace profrun::publish {
namespace {

namespace fs = std::filesystem;

bool is_run(const fs::path& path) { return !store::Directory{path}.journals().empty(); }

/// The run at `path`, or the runs in that folder. Paths are resolved, so that the run which the
/// link `latest` points to counts once.
std::set<fs::path> runs_at(const fs::path& path) {
  if (!fs::exists(path))
    throw std::runtime_error(path.string() + " does not exist; name a run directory or a trace");
  const fs::path root = fs::canonical(path);
  if (root.filename() == "summary.json" && is_run(root.parent_path())) return {root.parent_path()};
  if (is_run(root)) return {root};
  std::set<fs::path> runs;
  for (const fs::path& each : sys::list_directory(root)) {
    if (is_run(each)) runs.insert(fs::canonical(each));
  }
  return runs;
}

analysis::Side read_side(const std::set<fs::path>& runs) {
  analysis::Side side;
  std::set<std::pair<std::string, store::Time>> seen;
  for (const fs::path& root : runs) {
    const store::Directory directory{root};
    const stats::Run run = stats::merge_snapshots(directory.journals());
    // Zipping a folder, as for a CI artifact, turns the link `latest` into a second copy of its
    // run.
    if (!seen.emplace(run.header.run_id, run.header.started).second) continue;
    const report::Traces traces = report::gather_traces(run, directory);
    side.emplace_back(run, report::gpu_lookup(traces));
  }
  return side;
}

std::vector<report::TraceFile> traces_at(const std::string& path) {
  ReadTraces read = read_traces(
      trace_files({path}, "no run directory, with its journal in events/, and no trace"));
  if (!read.traces.empty())
    std::erase_if(read.errors, std::mem_fn(&report::UnreadableFile::is_other_json));
  if (!read.errors.empty())
    throw std::runtime_error("nothing was compared, since " + read.errors.front().path +
                             " cannot be read");
  return std::move(read.traces);
}

analysis::Comparison compare_traces(const std::vector<report::TraceFile>& base,
                                    const std::vector<report::TraceFile>& fresh, double threshold) {
  const auto side_of = [](const std::vector<report::TraceFile>& traces) {
    analysis::TraceSide side;
    for (const report::TraceFile& trace : traces) side.push_back(&trace.analysis);
    return side;
  };
  analysis::Comparison result = analysis::compare_traces(side_of(base), side_of(fresh), threshold);
  for (const report::TraceFile& trace : base) result.base_runs.push_back(trace.path);
  for (const report::TraceFile& trace : fresh) result.fresh_runs.push_back(trace.path);
  return result;
}

}  // namespace

analysis::Comparison compare_paths(const std::string& base, const std::string& fresh,
                                   double threshold) {
  const std::set<fs::path> base_runs = runs_at(base);
  const std::set<fs::path> fresh_runs = runs_at(fresh);
  if (!base_runs.empty() && !fresh_runs.empty()) {
    analysis::Side first = read_side(base_runs);
    return analysis::compare(std::move(first), read_side(fresh_runs), threshold);
  }
  const std::vector<report::TraceFile> traces = traces_at(base_runs.empty() ? base : fresh);
  if (base_runs.empty() && fresh_runs.empty())
    return compare_traces(traces, traces_at(fresh), threshold);
  throw std::runtime_error((base_runs.empty() ? fresh : base) +
                           " is a run, and the other side a trace; name the run's traces/ folder");
}

}  // namespace profrun::publish
