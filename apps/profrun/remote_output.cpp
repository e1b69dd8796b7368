#include "remote_output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "closing_lines.hpp"
#include "gates/gates.hpp"
#include "launch/console.hpp"
#include "remote/preparation.hpp"
#include "report/report_files.hpp"
#include "stats/snapshot/merge.hpp"

namespace profrun::app {
namespace {

/// The launcher keeps its signals blocked.
std::string interruption() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGINT) == 1 ? "it was interrupted" : "";
}

}  // namespace

RemoteOutput::RemoteOutput(const std::string& url, const store::Header& header)
    : header_(header), bucket_(remote::prepare_bucket(url, header)) {}

std::optional<std::string> RemoteOutput::local_directory(const store::Header& header) {
  if (::access(".", W_OK) == 0) return std::nullopt;
  // A container's working directory is often read-only.
  return std::filesystem::temp_directory_path() /
         fmt::format("{}-{}", store::default_parent, ::geteuid()) / header.run_id;
}

void RemoteOutput::begin(const store::Directory& directory) {
  uploader_.emplace(bucket_, directory,
                    [](const std::string& text) { launch::print_message(text); });
}

void RemoteOutput::upload_at_end(const store::Directory& directory) {
  bucket_.rclone.cause_to_stop = interruption;
  try {
    bucket_.upload_at_end(directory);
  } catch (const remote::RcloneError& error) {
    // A scheduler's SIGTERM may have reached rclone too. Other failures it has retried itself.
    if (error.status <= 128 || !interruption().empty()) throw;
    bucket_.upload_at_end(directory);
  }
}

int RemoteOutput::report_on_whole_job() const {
  const remote::Download download(bucket_.url());
  const store::Directory directory{download.path()};
  const stats::Run run = stats::merge_snapshots(directory.journals());
  const report::Traces traces = report::gather_traces(run, directory);
  const report::Assessment assessment(run, traces, gates::failures(run, traces));
  report::write_reports(assessment, directory);
  bucket_.upload_reports(directory);
  print_verdict(assessment);
  launch::print_message("reports are in " + bucket_.url());
  print_failure(assessment);
  return assessment.failed_gates.empty() ? 0 : report::exit_gate_failed;
}

int RemoteOutput::finish(const store::Directory& directory) {
  if (uploader_) uploader_->stop();
  const std::vector<std::filesystem::path> journals = directory.journals();
  // The last launcher of a directory copies it for all.
  if (header_.launchers > 1 && std::ranges::any_of(journals, store::is_live)) return 0;
  try {
    upload_at_end(directory);
  } catch (const std::runtime_error& error) {
    launch::print_message(fmt::format("copying to {} failed: {}", bucket_.url(), error.what()));
    launch::print_message("the whole run is kept in " + directory.root.string());
    if (!header_.strict) return 0;
    launch::print_message("--strict failed: the run could not be saved in full");
    return report::exit_gate_failed;
  }
  if (std::ssize(journals) >= header_.launchers) {
    launch::print_message("the run is copied to " + bucket_.url());
    return 0;
  }
  std::string problem;
  try {
    if (bucket_.ended_launchers() >= header_.launchers) return report_on_whole_job();
  } catch (const std::runtime_error& error) {
    problem = fmt::format(" (that failed here: {})", error.what());
  }
  launch::print_message(fmt::format(
      "this node's part is copied to {0}; the last node reports on the whole job{1}, and so does: "
      "profrun report {0}",
      bucket_.url(), problem));
  return 0;
}

}  // namespace profrun::app
