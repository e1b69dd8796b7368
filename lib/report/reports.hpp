#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/compare/comparison.hpp"
#include "report/assessment.hpp"
#include "report/render/render.hpp"

/// All the reports. Those for people are built in outlines/, and those for programs in json/.
namespace profrun::report {

/// A run's ranks side by side: summary.txt, report.html and `profrun report --markdown`.
std::string summary_report(const Assessment& assessment, Format format);
/// As share/profrun/schema/summary.schema.json describes it.
std::string summary_json(const Assessment& assessment);

/// The stack samples in speedscope's format, with a profile for each rank and kind of thread.
std::string speedscope_json(const Assessment& assessment);

/// The text of {stage}-{filename}-{rank}.txt.
std::string rank_report(const Assessment& assessment, int rank, protocol::Stage stage);
/// A rank's report has this line if the rank's journal is not whole.
inline constexpr const char* partial_journal_notice =
    "The run is incomplete: this is what was recorded so far.";

/// A trace that was named to `profrun report`, and belongs to no run.
struct TraceFile {
  std::string path;
  std::optional<int> rank;
  analysis::TraceAnalysis analysis;
  int64_t pid = 0;
  bool shares_file = false;  ///< The file holds the traces of several processes.
};
struct UnreadableFile {
  std::string path;
  std::string cause;
  bool is_other_json = false;  ///< It is whole, and no trace.
};
std::string trace_report(const std::vector<TraceFile>& traces, const analysis::Diagnosis& diagnosis,
                         Format format);
std::string trace_json(const std::vector<TraceFile>& traces, const analysis::Diagnosis& diagnosis,
                       const std::vector<UnreadableFile>& errors);

/// Of a folder of flight-recorder dumps, of which `ranks` could be read.
std::string dump_report(const std::optional<store::Failure>& failure, size_t ranks, Format format);
std::string dump_json(const std::optional<store::Failure>& failure,
                      const std::vector<UnreadableFile>& errors);

/// "pass", "regression", "undecided" or "improved".
const char* verdict_of(const analysis::Comparison& comparison);
std::string comparison_report(const analysis::Comparison& comparison, Format format);
/// As share/profrun/schema/compare.schema.json describes it.
std::string comparison_json(const analysis::Comparison& comparison);

}  // namespace profrun::report
