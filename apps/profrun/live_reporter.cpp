#include "live_reporter.hpp"

#include "closing_lines.hpp"
#include "gates/gates.hpp"
#include "launch/console.hpp"
#include "report/report_files.hpp"
#include "report/status.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "stats/snapshot/merge.hpp"
#include "store/kept_scratch.hpp"

namespace profrun::app {
namespace {

std::string unwritten_text(const std::exception& error) {
  return std::string("the reports could not be written: ") + error.what();
}

/// A failure here must not keep the last launcher from reporting on the whole job.
void write_own_reports(const report::Assessment& assessment, const store::Directory& directory,
                       std::optional<std::string>& problem) try {
  report::write_reports(assessment, directory);
} catch (const std::exception& error) {
  problem = unwritten_text(error);
}

}  // namespace

std::string LiveReporter::status(const stats::Run& run) {
  return report::running_text(run.header) + report::headline(run, {}) + "\n" +
         report::ranks_status_text(rank_statuses(run));
}

std::vector<analysis::RankStatus> LiveReporter::rank_statuses(const stats::Run& run) {
  return report::rank_statuses(run);
}

std::string LiveReporter::describe(const stats::SlowSpell& spell) {
  return report::spell_text(spell);
}

void LiveReporter::publish(const stats::Run& run) {
  try {
    const report::Traces traces = report::gather_traces(run, claim_.directory, secrets_);
    const sys::Fd lock = store::lock_directory(claim_.directory);
    report::write_reports({run, traces, gates::failures(run, traces)}, claim_.directory);
  } catch (const std::exception&) {
    // conclude() tries again, and says so if it fails too.
    return;
  }
}

int LiveReporter::conclude(const stats::Run& run, bool journal_is_whole) {
  const store::Directory& directory = claim_.directory;
  report::Traces traces;
  std::optional<stats::Run> whole_job;
  std::optional<report::Assessment> assessment;
  const auto assess = [&](const stats::Run& of) -> const report::Assessment& {
    return assessment.emplace(of, traces, gates::failures(of, traces));
  };
  std::optional<std::string> problem;
  try {
    traces = report::gather_traces(run, directory, secrets_);
    // Before the lock, for which all of a job's launchers queue at about the same time.
    if (header_.launchers > 1) write_own_reports(assess(run), directory, problem);
    const sys::Fd lock = store::lock_directory(directory);
    const bool is_last = store::retire(claim_, header_);
    if (header_.launchers == 1) {
      report::write_reports(assess(run), directory);
    } else if (is_last && !(is_uploaded_ && std::ssize(directory.journals()) < header_.launchers)) {
      assessment.reset();
      whole_job =
          stats::merge_snapshots(directory.journals(), {.check = stats::MergeOptions::Check::size});
      traces = report::gather_traces(*whole_job, directory, secrets_);
      report::write_reports(assess(*whole_job), directory);
    }
  } catch (const std::exception& error) {
    problem = unwritten_text(error);
  }

  const report::Assessment& shown = assessment ? *assessment : assess(run);
  if (shown.run.is_whole_job) print_verdict(shown);
  if (shown.run.is_whole_job || problem) {
    launch::print_message(problem.value_or("reports are in " + claim_.shown.string()));
  }
  const protocol::Scratch scratch{run.header.scratch};
  if (store::has_unsaved_traces(scratch, report::traced_window_ids(run)))
    store::keep_scratch(claim_, scratch);
  if (store::is_kept(scratch)) {
    launch::print_message("what could not be saved is kept in " + scratch.root.string() +
                          "; make room, then run on this node: profrun report " +
                          directory.root.string());
  }
  if (shown.run.is_whole_job || shown.exit_code() != 0) print_failure(shown);
  if (!shown.failed_gates.empty()) return report::exit_gate_failed;
  if (!header_.strict || (journal_is_whole && !problem)) return 0;
  launch::print_message("--strict failed: the run could not be saved in full");
  return report::exit_gate_failed;
}

}  // namespace profrun::app
