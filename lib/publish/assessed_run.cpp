#include "publish/assessed_run.hpp"

#include "analysis/wording.hpp"
#include "gates/gates.hpp"
#include "publish/messages.hpp"
#include "report/failure_text.hpp"
#include "report/report_files.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"

namespace profrun::publish {
namespace {

void print_messages(const std::vector<std::string>& lines, Tone first_tone = Tone::plain) {
  for (const std::string& line : lines) print_message(line, std::exchange(first_tone, Tone::plain));
}

void print_diagnosis(const analysis::Diagnosis& diagnosis) {
  for (const std::string& line :
       {report::wall_time_line(diagnosis.time), report::step_split_line(diagnosis.step)}) {
    if (!line.empty()) print_message(line);
  }
  for (bool is_first = true; const auto& group : report::findings_by_basis(diagnosis.findings)) {
    if (!std::exchange(is_first, false)) print_message(report::basis_heading(group));
    for (const analysis::Finding& finding : group)
      print_messages({finding.message, "  " + finding.advice}, Tone::finding);
  }
  for (const std::string& line : {diagnosis.all_clear, diagnosis.top_place}) {
    if (!line.empty()) print_message(line);
  }
}

}  // namespace

AssessedRun::AssessedRun(stats::Run its_run, store::Directory its_directory,
                         const store::Secrets& secrets)
    : run(std::move(its_run)),
      directory(std::move(its_directory)),
      traces(report::gather_traces(run, directory, secrets)),
      assessment(run, traces, gates::failures(run, traces)) {}

void AssessedRun::write_reports() const { report::write_reports(assessment, directory); }

void AssessedRun::print_verdict() const {
  if (run.has_steps() || run.has_capture_outside_steps()) {
    print_message(report::headline(run, traces));
    print_diagnosis(assessment.diagnosis);
  } else if (const analysis::Diagnosis& found = assessment.diagnosis; !found.top_place.empty()) {
    print_messages({"wall time " + analysis::duration_text(found.time.wall), found.top_place});
  }
  print_messages(report::warnings(assessment));
}

int AssessedRun::print_failure() const {
  if (run.is_whole_job || assessment.exit_code() != 0)
    print_messages(report::closing_lines(assessment), Tone::failure);
  if (run.ending && run.ending->failure) {
    // Without the traceback, which would push the cause out.
    store::Failure failure = *run.ending->failure;
    if (failure.end) failure.end->traceback.clear();
    leave_termination_message(report::failure_lines(failure));
  } else if (!assessment.failed_gates.empty()) {
    leave_termination_message(assessment.failed_gates);
  }
  return assessment.failed_gates.empty() ? 0 : report::exit_gate_failed;
}

int fail_for_unsaved_run(const store::Header& header) {
  if (!header.strict) return 0;
  print_message("--strict failed: the run could not be saved in full");
  return report::exit_gate_failed;
}

}  // namespace profrun::publish
