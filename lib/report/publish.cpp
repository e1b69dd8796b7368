#include "report/publish.hpp"

#include "report/html/page.hpp"
#include "report/rank_report.hpp"
#include "report/summary_json.hpp"
#include "report/summary_text.hpp"
#include "sys/files.hpp"

namespace profrun::report {

void write_reports(const Assessment& assessment, const run::Directory& directory) {
  const run::Run& run = assessment.run;
  std::filesystem::create_directories(directory.root);
  for (const auto& [number, rank] : run.ranks) {
    std::set<protocol::Stage> stages;
    for (const auto& [stage, stats] : rank.stages) stages.insert(stage);
    if (stages.empty() || !rank.windows.empty()) stages.insert(protocol::Stage::fit);
    for (const protocol::Stage stage : stages) {
      sys::replace_file(directory.report(stage, run.header.filename, number),
                        rank_report(assessment, number, stage));
    }
  }
  if (!run.is_whole_job) return;
  sys::replace_file(directory.summary_text(), summary_text(assessment));
  sys::replace_file(directory.html(), html::page(assessment));
  sys::replace_file(directory.summary_json(), summary_json(assessment));
}

}  // namespace profrun::report
