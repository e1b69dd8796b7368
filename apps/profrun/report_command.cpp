#include <algorithm>

#include "commands.hpp"
#include "dump_files.hpp"
#include "gates/gates.hpp"
#include "launch/console.hpp"
#include "local_paths.hpp"
#include "output_format.hpp"
#include "report/report_files.hpp"
#include "report/reports.hpp"
#include "stats/snapshot/merge.hpp"
#include "store/kept_scratch.hpp"
#include "sys/files.hpp"
#include "trace_files.hpp"

namespace profrun::app {
namespace {

namespace fs = std::filesystem;

/// Returns the reason if the files were left as they are, and the user should know that.
/// `live_launchers` is how many were running when the journals were read.
std::optional<std::string> rewrite_reports(const report::Assessment& assessment,
                                           const store::Directory& directory,
                                           ptrdiff_t live_launchers) {
  // A launcher waits for this lock at its end, so nothing slow may happen under it.
  const sys::Fd lock = store::lock_directory(directory);
  // A launcher that has ended since then has written newer reports than these.
  if (std::ranges::count_if(directory.journals(), store::is_live) < live_launchers)
    return std::nullopt;
  try {
    store::recover_kept_scratch(directory, report::traced_window_ids(assessment.run));
    if (live_launchers == 0 && report::has_better_reports(directory, assessment.run))
      return "they hold more than the journal, which has since been cut or damaged";
    // A run has no id if its journals were cut before their header, and then it has nothing to
    // report.
    if (!assessment.run.header.run_id.empty()) report::write_reports(assessment, directory);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

/// Gives a bucket the reports that its job could not write, as when nodes ended at different times.
/// A job that is still running may be about to write better ones than these.
void complete_bucket(const std::string& url, const store::Directory& copy, const stats::Run& run,
                     const std::optional<std::string>& its_summary) try {
  if (!its_summary || (run.is_complete() && its_summary != sys::read_file(copy.summary_json())))
    remote::Bucket(url).upload_reports(copy);
} catch (const std::runtime_error& error) {
  launch::print_message("the report files in " + url + " were not rewritten: " + error.what());
}

/// `given` is the path or the URL by which the user named the directory.
int report_run(const store::Directory& directory, const std::string& given,
               const OutputFormat& output) {
  const bool is_copy = remote::is_url(given) && !given.ends_with("/summary.json");
  const auto earlier_summary = is_copy ? sys::read_file(directory.summary_json()) : std::nullopt;
  const ptrdiff_t live = std::ranges::count_if(directory.journals(), store::is_live);
  const stats::Run run = stats::merge_snapshots(directory.journals());
  const report::Traces traces = report::gather_traces(run, directory);
  const report::Assessment assessment(run, traces, gates::failures(run, traces));
  if (const auto why = rewrite_reports(assessment, directory, live))
    launch::print_message("the report files were not rewritten: " + *why);
  if (is_copy) complete_bucket(given, directory, run, earlier_summary);
  print(output.is_json() ? report::summary_json(assessment)
                         : report::summary_report(assessment, output.format()));
  return 0;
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
  const auto [traces, errors] = read_traces(files);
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
  if (const std::vector<fs::path> dumps = dump_files(local.paths); !dumps.empty())
    return report_dumps(dumps, output);
  return report_traces(
      trace_files(local.paths, "no profrun run, no flight recorder dump, and no trace"), output);
}

}  // namespace profrun::app
