#include "commands.hpp"
#include "local_paths.hpp"
#include "output_format.hpp"
#include "publish/dump_files.hpp"
#include "publish/rebuild.hpp"
#include "publish/trace_files.hpp"

namespace profrun::app {
namespace {

namespace fs = std::filesystem;

int report_run(const store::Directory& directory, const std::string& given,
               const OutputFormat& output) {
  const auto job = publish::rebuild_reports(directory, given);
  print(output.is_json() ? report::summary_json(job->assessment)
                         : report::summary_report(job->assessment, output.format()));
  return 0;
}

int report_dumps(const std::vector<fs::path>& files, const OutputFormat& output) {
  const auto [failure, ranks, errors] = publish::read_dumps(files);
  if (output.is_json()) {
    print(report::dump_json(failure, errors));
  } else if (ranks > 0) {
    print(report::dump_report(failure, ranks, output.format()));
  }
  return errors.empty() ? 0 : exit_usage;
}

analysis::Diagnosis diagnose(const std::vector<report::TraceFile>& traces) {
  std::vector<analysis::GpuCapture> captures;
  for (const report::TraceFile& trace : traces) {
    if (trace.analysis.gpu)
      captures.push_back({.rank = trace.rank,
                          .gpu = &*trace.analysis.gpu,
                          .file = trace.path,
                          .process = trace.shares_file ? std::optional(trace.pid) : std::nullopt});
  }
  return analysis::diagnose(captures);
}

int report_traces(const std::vector<fs::path>& files, const OutputFormat& output) {
  const auto [traces, errors] = publish::read_traces(files);
  const analysis::Diagnosis diagnosis = diagnose(traces);
  if (output.is_json()) {
    print(report::trace_json(traces, diagnosis, errors));
  } else if (!traces.empty()) {
    print(report::trace_report(traces, diagnosis, output.format()));
  }
  return errors.empty() ? 0 : exit_usage;
}

}  // namespace

int report_command(const Words& words) {
  Arguments arguments(
      "Usage: profrun report [DIR | TRACE... | DUMPS...] [--json | --markdown]",
      "Rebuilds a run's reports and prints its summary, or analyses traces.",
      "DIR is profrun-out/latest by default. A TRACE is a file or a folder, from torch.profiler,\n"
      "JAX or Nsight Systems. "
      "DUMPS are those of torch's flight recorder, and show\nwhich rank held a job up. A DIR or a "
      "TRACE may be an s3:// or gs:// URL.");
  OutputFormat output(arguments);
  std::optional<Words> paths = arguments.parse(words);
  if (!paths) return 0;
  output.check();
  if (paths->empty()) paths->emplace_back(store::default_directory);
  const LocalPaths local(*paths);
  if (paths->size() == 1) {
    const store::Directory directory{local.paths.front()};
    if (!fs::exists(directory.root)) {
      throw std::runtime_error(paths->front() + " does not exist; name a run directory or a trace");
    }
    if (!directory.journals().empty()) return report_run(directory, paths->front(), output);
  }
  if (const std::vector<fs::path> dumps = publish::dump_files(local.paths); !dumps.empty())
    return report_dumps(dumps, output);
  return report_traces(
      publish::trace_files(local.paths, "no profrun run, no flight recorder dump, and no trace"),
      output);
}

}  // namespace profrun::app
