#include <set>

#include "analysis/compare/trace_comparison.hpp"
#include "commands.hpp"
#include "local_paths.hpp"
#include "output_format.hpp"
#include "report/reports.hpp"
#include "stats/snapshot/merge.hpp"
#include "sys/files.hpp"
#include "trace_files.hpp"

namespace profrun::app {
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

}  // namespace

int compare_command(const Words& words) {
  double threshold = 5;
  bool strict = false;
  Arguments arguments(
      "Usage: profrun compare BASE NEW [--threshold PERCENT] [--strict] [--json | --markdown]",
      "Says whether NEW is slower than BASE, and what grew. Exits 3 on a regression.",
      "BASE and NEW are each a run directory, or a folder of repeated runs: three or more is "
      "best.\nOr each is a trace, or a folder with the traces of one job.\nA path may be an s3:// "
      "or gs:// URL.");
  arguments.option("--threshold", "PERCENT", "The slowdown that is still a pass (default 5)",
                   [&](const std::string& text) {
                     threshold = positive_number(
                         text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)), true);
                   });
  arguments.flag("--strict", strict, "Exit 3 also when it is undecided");
  OutputFormat output(arguments);
  const std::optional<Words> paths = arguments.parse(words);
  if (!paths) return 0;
  output.check();
  if (paths->size() != 2)
    throw std::invalid_argument("compare takes two paths, BASE and NEW; see --help");

  const LocalPaths local(*paths);
  const analysis::Comparison result =
      compare_paths(local.paths.front(), local.paths.back(), threshold / 100);
  print(output.is_json() ? report::comparison_json(result)
                         : report::comparison_report(result, output.format()));
  const bool fails = result.outcome == analysis::Outcome::regression ||
                     (strict && result.outcome == analysis::Outcome::undecided);
  return fails ? report::exit_gate_failed : 0;
}

}  // namespace profrun::app
