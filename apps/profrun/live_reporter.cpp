#include "live_reporter.hpp"

#include <algorithm>

#include "launch/console.hpp"
#include "report/progress_format.hpp"
#include "report/publish.hpp"
#include "report/summary_text.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "stats/leftovers.hpp"
#include "stats/replay.hpp"
#include "sys/clock.hpp"

namespace profrun::app {
namespace {

using launch::Tone;

void print_messages(const std::vector<std::string>& lines, Tone first = Tone::plain) {
  for (const std::string& line : lines)
    launch::print_message(line, std::exchange(first, Tone::plain));
}

void print_diagnosis(const analysis::Diagnosis& diagnosis) {
  for (const analysis::Finding& finding : diagnosis.findings)
    print_messages({finding.message, "  " + finding.advice}, Tone::finding);
  if (!diagnosis.all_clear.empty()) launch::print_message(diagnosis.all_clear);
}

}  // namespace

LiveReporter::LiveReporter(const report::ProgressOptions& options, const store::Header& header,
                           const store::Claim& claim)
    : progress_(options),
      header_(header),
      claim_(claim),
      prints_progress_(header.launchers == 1 || header.launcher == header.launchers - 1) {
  progress_.expect_ranks(header.pipe_ranks.size());
}

void LiveReporter::on_hello(int rank, const protocol::Hello& hello) {
  if (header_.spawned_ranks) return;
  if (header_.launchers == 1) {
    progress_.expect_ranks(
        static_cast<size_t>(hello.local_ranks.value_or(hello.world_size.value_or(1))));
    return;
  }
  if (!hello.world_size || *hello.world_size < header_.launchers) return;
  // The command has placed its own ranks, and not always in the order of the launchers.
  holds_last_rank_ = holds_last_rank_ || rank == *hello.world_size - 1;
  prints_progress_ = holds_last_rank_;
  if (*hello.world_size > header_.launchers)
    progress_.expect_ranks(static_cast<size_t>(hello.local_ranks.value_or(1)));
}

void LiveReporter::on_step(const stats::FoldedStep& step) {
  progress_.add(step, sys::monotonic_now());
}

void LiveReporter::on_late(const stats::LateMetrics& late) { progress_.add(late); }

void LiveReporter::on_device_time(const stats::DeviceTimedStep& step) { progress_.add(step); }

void LiveReporter::on_exit(int rank, const protocol::Exit& exit) {
  if (exit.error.empty()) progress_.retire(rank, sys::monotonic_now());
}

void LiveReporter::on_replaced(int rank, protocol::Stage stage) { progress_.forget(rank, stage); }

std::string LiveReporter::take_progress(bool at_end) {
  const auto ready = at_end ? progress_.finish() : progress_.take_ready(sys::monotonic_now());
  std::string text;
  if (!prints_progress_) return text;
  for (const report::IntervalSummary& interval : ready) {
    text += report::progress_text(interval, progress_.options(), std::chrono::system_clock::now());
  }
  return text;
}

std::string LiveReporter::status(const stats::Run& run) { return report::status_text(run); }

std::string LiveReporter::describe(const stats::SlowSpell& spell) {
  return report::spell_text(spell);
}

void LiveReporter::publish(const stats::Run& run) {
  try {
    const report::Traces traces = report::gather_traces(run, claim_.directory);
    const sys::Fd turn = store::lock_directory(claim_.directory);
    report::write_reports({run, traces}, claim_.directory);
  } catch (const std::exception&) {
    // conclude() tries again, and says so if it fails too.
    return;
  }
}

int LiveReporter::conclude(const stats::Run& run, bool journal_is_whole) {
  const store::Directory& directory = claim_.directory;
  report::Traces traces;
  std::optional<stats::Run> all_nodes;
  std::optional<report::Assessment> written;
  std::optional<std::string> problem;
  try {
    traces = report::gather_traces(run, directory);
    const sys::Fd turn = store::lock_directory(directory);
    store::retire(claim_);
    // The last launcher to finish speaks for the job.
    if (header_.launchers > 1 && std::ranges::none_of(directory.journals(), store::is_live)) {
      traces =
          report::gather_traces(all_nodes.emplace(stats::replay(directory.journals())), directory);
    }
    report::write_reports(written.emplace(all_nodes ? *all_nodes : run, traces), directory);
  } catch (const std::exception& error) {
    problem = std::string("the reports could not be written: ") + error.what();
  }

  const report::Assessment& shown = written ? *written : written.emplace(run, traces);
  if (shown.run.is_whole_job) {
    if (shown.run.has_steps()) launch::print_message(report::headline(shown.run));
    print_diagnosis(shown.diagnosis);
    print_messages(report::warnings(shown));
  }
  if (shown.run.is_whole_job || problem) {
    launch::print_message(problem.value_or("reports are in " + claim_.shown.string()));
  }
  const protocol::Scratch scratch{run.header.scratch};
  if (stats::has_unsaved_traces(run, scratch)) stats::keep_scratch(claim_, scratch);
  if (stats::is_kept(scratch)) {
    launch::print_message("what could not be saved is kept in " + scratch.root.string() +
                          "; make room, then run on this node: profrun report " +
                          directory.root.string());
  }
  if (shown.run.is_whole_job || shown.exit_code() != 0)
    print_messages(report::closing_lines(shown), Tone::failure);
  if (!shown.failed_gates.empty()) return report::exit_gate_failed;
  if (!header_.strict || (journal_is_whole && !problem)) return 0;
  launch::print_message("--strict failed: the run could not be saved in full");
  return report::exit_gate_failed;
}

}  // namespace profrun::app
