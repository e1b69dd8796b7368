#include "publish/remote_output.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <thread>

#include "publish/assessed_run.hpp"
#include "publish/messages.hpp"
#include "stats/snapshot/merge.hpp"
#include "sys/clock.hpp"

namespace profrun::publish {

using namespace std::chrono_literals;

RemoteOutput::RemoteOutput(const std::string& url, store::Header& header)
    : header_(header), destination_(url, header) {
  if (const std::string& taken = destination_.bucket.url(); !url.starts_with(taken))
    print_message("another job is writing to " + url + ", so this one goes to " + taken);
}

std::optional<std::string> RemoteOutput::local_directory(const store::Header& header) {
  if (::access(".", W_OK) == 0) return std::nullopt;
  // A container's working directory is often read-only, and so may /tmp be.
  return sys::TemporaryDirectory().path.parent_path() /
         fmt::format("{}-{}", store::default_parent, ::geteuid()) / header.run_id;
}

void RemoteOutput::begin(const store::Claim& claim) {
  uploader_.emplace(destination_, claim, [](const std::string& text) { print_message(text); });
}

std::string RemoteOutput::interruption() {
  // The launcher keeps its signals blocked.
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  if (const timespec at_once{}; sigtimedwait(&signals, nullptr, &at_once) > 0) ++sigterms_;
  sigpending(&signals);
  if (sigismember(&signals, SIGINT) == 1) return "it was interrupted";
  return sigterms_ > 1 ? "a second SIGTERM came" : "";
}

void RemoteOutput::upload_at_end(const store::Claim& claim) {
  const auto began = sys::monotonic_now();
  const std::string notice = fmt::format("still copying {} to {}; Ctrl-C gives up",
                                         claim.directory.root.string(), destination_.bucket.url());
  destination_.bucket.rclone.cause_to_stop = [this, began, notice, has_said = false]() mutable {
    if (sys::monotonic_now() - began > 10s && !std::exchange(has_said, true)) print_message(notice);
    return interruption();
  };
  // The server may be restarting, or a scheduler's SIGTERM may have reached rclone too.
  for (auto pause = 1s;; pause *= 2) {
    try {
      return destination_.upload_at_end(claim);
    } catch (const remote::RcloneError&) {
      if (sys::monotonic_now() - began > 15s || !interruption().empty()) throw;
    }
    std::this_thread::sleep_for(std::min(pause, 4s));
  }
}

std::optional<int> RemoteOutput::report_on_parts(bool has_all) const {
  const remote::Bucket& bucket = destination_.bucket;
  const remote::Download download(bucket.url(), bucket.rclone.cause_to_stop);
  const store::Directory copy{download.path()};
  const AssessedRun job(stats::merge_snapshots(copy.journals()), copy);
  job.write_reports();
  bucket.upload_reports(job.directory, header_.filename);
  if (!has_all && remote::BucketSite(bucket, header_).have_all_ended()) return std::nullopt;
  job.print_verdict();
  print_message("reports are in " + bucket.url());
  return job.print_failure();
}

std::optional<int> RemoteOutput::report_on_all_parts(bool has_job_failed) const {
  if (!remote::BucketSite(destination_.bucket, header_).have_all_ended()) {
    // After a failure, some part may never come. A few launchers report on what is there.
    const int index = header_.launcher.value_or(static_cast<int>(
        std::hash<std::string>()(header_.host) % static_cast<size_t>(header_.launchers)));
    if (!has_job_failed || index % std::max(header_.launchers / 4, 1) != 0) return std::nullopt;
    if (const std::optional<int> gate = report_on_parts(false)) return gate;
    // Those reports may have replaced whole ones.
  }
  return report_on_parts(true);
}

int RemoteOutput::finish(const store::Claim& claim, bool has_job_failed, int sigterms) {
  const store::Directory& directory = claim.directory;
  sigterms_ = std::min(sigterms, 1);
  if (uploader_) uploader_->stop();
  const std::vector<std::filesystem::path> journals = directory.journals();
  // The last launcher of a directory copies it for all.
  const auto is_live_peer = [&](const auto& each) {
    return each != claim.journal_path && store::is_live(each);
  };
  if (std::ranges::any_of(journals, is_live_peer)) return 0;
  bool is_whole = std::ssize(journals) >= header_.launchers;
  const std::string& url = destination_.bucket.url();
  try {
    upload_at_end(claim);
    if (is_whole && header_.may_have_peers())
      is_whole =
          remote::BucketSite(destination_.bucket, header_).journals().size() <= journals.size();
  } catch (const std::runtime_error& error) {
    print_message(fmt::format("copying to {} failed: {}", url, error.what()));
    print_message(fmt::format("{} is kept in {}", is_whole ? "the whole run" : "this node's part",
                              directory.root.string()));
    return fail_for_unsaved_run(header_);
  }
  if (is_whole) {
    print_message("the run is copied to " + url);
    return 0;
  }
  std::string problem;
  try {
    if (const std::optional<int> gate = report_on_all_parts(has_job_failed)) return *gate;
  } catch (const std::runtime_error& error) {
    problem = fmt::format(" (that failed here: {})", error.what());
  }
  print_message(fmt::format(
      "this node's part is copied to {0}; the last node reports on the whole job{1}, and so does: "
      "profrun report {0}",
      url, problem));
  return 0;
}

}  // namespace profrun::publish
