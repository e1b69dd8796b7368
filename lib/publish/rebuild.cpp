#include "publish/rebuild.hpp"

#include <algorithm>

#include "publish/messages.hpp"
#include "remote/bucket.hpp"
#include "report/report_files.hpp"
#include "stats/snapshot/merge.hpp"
#include "store/kept_scratch.hpp"
#include "store/presence.hpp"
#include "sys/files.hpp"

namespace profrun::publish {
namespace {

/// Returns the reason if the files were left as they are, and the user should know that.
/// `live_launchers` is how many were running when the journals were read.
std::optional<std::string> rewrite_reports(const AssessedRun& job, ptrdiff_t live_launchers) {
  const store::Directory& directory = job.directory;
  // A launcher waits for this lock at its end, so nothing slow may happen under it.
  const sys::Fd lock = store::lock_directory(directory);
  // A launcher that has ended since then has written newer reports than these.
  if (std::ranges::count_if(directory.journals(), store::is_live) < live_launchers)
    return std::nullopt;
  try {
    store::recover_kept_scratch(directory, report::traced_window_ids(job.run));
    if (live_launchers == 0 && report::has_better_reports(directory, job.run))
      return "they hold more than the journal, which has since been cut or damaged";
    // A run has no id if its journals were cut before their header, and then it has nothing to
    // report.
    if (!job.run.header.run_id.empty()) job.write_reports();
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
    remote::Bucket(url).upload_reports(copy, run.header.filename);
} catch (const std::runtime_error& error) {
  print_message("the report files in " + url + " were not rewritten: " + error.what());
}

}  // namespace

std::unique_ptr<AssessedRun> rebuild_reports(const store::Directory& directory,
                                             const std::string& given) {
  const bool is_copy = remote::is_url(given) && !given.ends_with("/summary.json");
  const auto earlier_summary = is_copy ? sys::read_file(directory.summary_json()) : std::nullopt;
  const ptrdiff_t live = std::ranges::count_if(directory.journals(), store::is_live);
  stats::Run run = stats::merge_snapshots(directory.journals());
  run.is_running = live > 0;
  auto job = std::make_unique<AssessedRun>(std::move(run), directory);
  if (const auto why = rewrite_reports(*job, live))
    print_message("the report files were not rewritten: " + *why);
  if (is_copy) complete_bucket(given, directory, job->run, earlier_summary);
  return job;
}

}  // namespace profrun::publish
