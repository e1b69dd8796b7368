#include "launch/report_process.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "publish/assessed_run.hpp"
#include "publish/messages.hpp"
#include "stats/snapshot/codec.hpp"
#include "stats/snapshot/merge.hpp"
#include "store/kept_scratch.hpp"
#include "sys/process.hpp"

namespace profrun::launch {
namespace {

using publish::AssessedRun;

/// The bytes of the run follow it on the pipe.
struct ReportTask {
  uint64_t size = 0;
  bool is_last = false;
  bool journal_is_whole = false;
};

void lower_priority() {
  ::setpriority(PRIO_PROCESS, 0, 19);
  // Many kernels share the CPUs out between sessions first, and each rank is a session. Ours gets
  // about a tenth of a rank's share: with less, a busy host would hold reports back for minutes.
  if (::setsid() < 0) return;
  const sys::Fd group = sys::try_open_fd("/proc/self/autogroup", O_WRONLY);
  [[maybe_unused]] const bool lowered = group && sys::write_all(group.get(), "10");
}

bool send_task(const sys::Pipe& pipe, const ReportTask& task, const std::string& run) {
  pipe.send(task);
  return sys::write_all(pipe.write.get(), run);
}

void publish_live(const Job& job, const store::Claim& claim, const std::string& run) try {
  lower_priority();
  if (store::has_lost_directory(claim)) return;
  auto live = stats::codec::from_bytes<stats::Run>(run);
  live.is_running = true;
  const AssessedRun assessed(std::move(live), claim.directory, job.secrets);
  const sys::Fd lock = store::lock_directory(claim.directory);
  assessed.write_reports();
} catch (const std::exception&) {
  return;  // conclude() tries again, and says so if it fails too.
}

}  // namespace

int conclude(const Job& job, const store::Claim& claim, stats::Run run, bool journal_is_whole) {
  const store::Directory& directory = claim.directory;
  const protocol::Scratch scratch{run.header.scratch};
  const std::vector<std::string> windows = report::traced_window_ids(run);
  const bool has_peers = job.header.launchers > 1 ||
                         (job.header.may_have_more_launchers && directory.journals().size() > 1);
  run.is_whole_job = !has_peers;
  auto shown = std::make_unique<AssessedRun>(std::move(run), directory, job.secrets);
  std::optional<std::string> problem;
  const auto attempt = [&](const auto& write) {
    try {
      write();
    } catch (const std::exception& error) {
      problem = std::string("the reports could not be written: ") + error.what();
    }
  };
  const std::optional<store::Ending>& ending = shown->run.ending;
  if (has_peers) attempt([&] { shown->write_reports(); });
  const bool is_last = store::retire(claim, job.header, ending && ending->exit_code == 0);
  attempt([&] {
    if (!is_last) return;
    const sys::Fd lock = store::lock_directory(directory);
    const std::vector<std::filesystem::path> journals = directory.journals();
    // Launchers that share no directory meet in the bucket instead.
    if (job.is_uploaded && std::ssize(journals) < job.header.launchers) return;
    if (has_peers) {
      shown = std::make_unique<AssessedRun>(
          stats::merge_snapshots(journals, {.check = stats::MergeOptions::Check::size}), directory,
          job.secrets);
    }
    shown->write_reports();
  });
  store::leave(claim, is_last, has_peers || (job.is_uploaded && job.header.may_have_peers()));

  if (shown->run.is_whole_job) shown->print_verdict();
  if (shown->run.is_whole_job || problem)
    publish::print_message(problem.value_or("reports are in " + claim.shown.string()));
  if (store::has_unsaved_traces(scratch, windows)) store::keep_scratch(claim, scratch);
  if (store::is_kept(scratch)) {
    publish::print_message("what could not be saved is kept in " + scratch.root.string() +
                           "; make room, then run on this node: profrun report " +
                           directory.root.string());
  }
  if (const int gate = shown->print_failure()) return gate;
  return journal_is_whole && !problem ? 0 : publish::fail_for_unsaved_run(job.header);
}

ReportProcess::ReportProcess(const Job& job, const store::Claim& claim) : job_(job), claim_(claim) {
  pid_ = sys::fork_with([this] { return serve(); });
  tasks_->read = {};
}

int ReportProcess::serve() {
  // The guardian writes the reports if the supervisor dies.
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  tasks_->write = {};
  std::FILE* const tasks = ::fdopen(tasks_->read.get(), "r");
  for (ReportTask task; std::fread(&task, sizeof task, 1, tasks) == 1; receipts_.send(true)) {
    std::string run(task.size, '\0');
    if (std::fread(run.data(), run.size(), 1, tasks) != 1) break;
    if (task.is_last)
      return conclude(job_, claim_, stats::codec::from_bytes<stats::Run>(std::exchange(run, {})),
                      task.journal_is_whole);
    // A priority cannot be raised again, and the last reports must not wait.
    sys::wait_for(sys::fork_with([&] { return publish_live(job_, claim_, run), 0; }));
  }
  return 0;
}

void ReportProcess::publish(const stats::Run& run) {
  is_busy_ = true;
  sender_.post([tasks = tasks_, bytes = stats::codec::to_bytes(run)] {
    send_task(*tasks, {bytes.size()}, bytes);
  });
}

bool ReportProcess::is_busy() {
  return is_busy_ = is_busy_ && pid_ != 0 && !receipts_.take<bool>();
}

int ReportProcess::finish(const stats::Run& run, bool journal_is_whole) {
  const std::string bytes = stats::codec::to_bytes(run);
  sender_.drain(std::chrono::hours(24));
  int status = 0;
  if (pid_ != 0 && send_task(*tasks_, {bytes.size(), true, journal_is_whole}, bytes) &&
      ::waitpid(pid_, &status, 0) > 0 && WIFEXITED(status))
    return WEXITSTATUS(status);
  // The child has been killed.
  return conclude(job_, claim_, stats::codec::from_bytes<stats::Run>(bytes), journal_is_whole);
}

}  // namespace profrun::launch
