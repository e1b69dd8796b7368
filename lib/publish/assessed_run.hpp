#pragma once

#include "report/assessment.hpp"

namespace profrun::publish {

/// A run with its traces, its gates and its findings: the one way from a run to its reports.
struct AssessedRun {
  /// Brings the run's traces into the directory, and analyses them.
  AssessedRun(stats::Run its_run, store::Directory its_directory,
              const store::Secrets& secrets = store::Secrets::of_environment());
  AssessedRun(const AssessedRun&) = delete;
  AssessedRun& operator=(const AssessedRun&) = delete;

  /// Throws if a report cannot be written.
  void write_reports() const;
  /// The headline, the findings and the warnings.
  void print_verdict() const;
  /// Why the job or a gate has failed, if it has. Gives the exit status of a failed gate, or 0.
  [[nodiscard]] int print_failure() const;

  const stats::Run run;
  const store::Directory directory;
  const report::Traces traces;
  const report::Assessment assessment;
};

/// Says that --strict has failed, if it was given. Gives the exit status of that gate, or 0.
int fail_for_unsaved_run(const store::Header& header);

}  // namespace profrun::publish
