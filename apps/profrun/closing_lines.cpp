#include "closing_lines.hpp"

#include "launch/console.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"

namespace profrun::app {
namespace {

using launch::Tone;

void print_messages(const std::vector<std::string>& lines, Tone first_tone = Tone::plain) {
  for (const std::string& line : lines)
    launch::print_message(line, std::exchange(first_tone, Tone::plain));
}

void print_diagnosis(const analysis::Diagnosis& diagnosis) {
  if (const std::string line = report::wall_time_line(diagnosis.time); !line.empty())
    launch::print_message(line);
  for (const analysis::Finding& finding : diagnosis.findings)
    print_messages({finding.message, "  " + finding.advice}, Tone::finding);
  if (!diagnosis.all_clear.empty()) launch::print_message(diagnosis.all_clear);
  if (!diagnosis.largest_parts.empty()) launch::print_message(diagnosis.largest_parts);
}

}  // namespace

void print_verdict(const report::Assessment& assessment) {
  const stats::Run& run = assessment.run;
  if (run.has_steps() || run.has_capture_outside_steps()) {
    launch::print_message(report::headline(run, assessment.traces));
    print_diagnosis(assessment.diagnosis);
  }
  print_messages(report::warnings(assessment));
}

void print_failure(const report::Assessment& assessment) {
  print_messages(report::closing_lines(assessment), Tone::failure);
}

}  // namespace profrun::app
