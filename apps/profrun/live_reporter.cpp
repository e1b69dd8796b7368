#include "live_reporter.hpp"

#include "launch/console.hpp"
#include "report/progress_format.hpp"
#include "report/publish.hpp"
#include "report/summary_text.hpp"
#include "report/verdict.hpp"
#include "sys/clock.hpp"

namespace profrun::app {

LiveReporter::LiveReporter(const report::ProgressOptions& options, const run::Header& header,
                           const run::Claim& claim)
    : progress_(options), claim_(claim), knows_its_ranks_(header.spawned_ranks) {
  progress_.expect_ranks(header.pipe_ranks.size());
}

void LiveReporter::on_hello(int /*rank*/, const protocol::Hello& hello) {
  if (!knows_its_ranks_) progress_.expect_ranks(static_cast<size_t>(hello.local_ranks.value_or(1)));
}

void LiveReporter::on_step(const run::FoldedStep& step) {
  progress_.add(step, sys::monotonic_now());
}

void LiveReporter::on_late(int rank, const protocol::Late& late) { progress_.add(rank, late); }

void LiveReporter::on_replaced(int rank, protocol::Stage stage) { progress_.forget(rank, stage); }

std::string LiveReporter::take_progress(bool at_end) {
  std::string text;
  for (const report::IntervalSummary& interval :
       at_end ? progress_.finish() : progress_.take_ready(sys::monotonic_now())) {
    text += report::progress_text(interval, progress_.options(), std::chrono::system_clock::now());
  }
  return text;
}

std::string LiveReporter::status(const run::Run& run) { return report::status_text(run); }

void LiveReporter::publish(const run::Run& run, bool at_end) {
  std::string whereabouts = "reports are in " + claim_.shown.string();
  report::Traces traces;
  try {
    traces = report::gather_traces(run, claim_.directory);
    report::write_reports(run, traces, claim_.directory);
  } catch (const std::exception& error) {
    whereabouts = std::string("the reports could not be written: ") + error.what();
  }
  if (!at_end) return;
  if (run.has_steps()) launch::print_message(report::headline(run));
  for (const std::string& line : report::warnings(run, traces)) launch::print_message(line);
  launch::print_message(whereabouts);
  for (const std::string& line : report::last_words(run)) launch::print_message(line);
}

}  // namespace profrun::app
