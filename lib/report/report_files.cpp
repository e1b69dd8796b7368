#include "report/report_files.hpp"

#include "report/json/common.hpp"
#include "report/reports.hpp"
#include "sys/files.hpp"
#include "sys/parallel.hpp"

namespace profrun::report {
namespace {

bool was_made_from_whole_journal(const std::filesystem::path& path) {
  const std::optional<std::string> text = sys::read_file(path);
  return text && text->find(partial_journal_notice + std::string("\n")) == std::string::npos;
}

int64_t steps_in(const Json& summary) {
  int64_t steps = 0;
  for (const Json& rank : summary.at("ranks")) {
    for (const Json& stage : rank.at("stages")) steps += stage.at("steps").get<int64_t>();
  }
  return steps;
}

void write_rank_reports(const Assessment& assessment, const store::Directory& directory,
                        int number) {
  const stats::Run& run = assessment.run;
  const stats::Rank& rank = run.ranks.at(number);
  std::set<protocol::Stage> stages;
  for (const auto& [stage, stats] : rank.stages) stages.insert(stage);
  if (stages.empty() || !rank.windows.empty()) stages.insert(protocol::Stage::fit);
  for (const protocol::Stage stage : stages) {
    const std::filesystem::path path = directory.report(stage, run.header.filename, number);
    // A journal that was cut or damaged later must not spoil a complete report.
    if (!rank.has_whole_journal && was_made_from_whole_journal(path)) continue;
    sys::replace_file(path, rank_report(assessment, number, stage));
  }
}

}  // namespace

bool has_better_reports(const store::Directory& directory, const stats::Run& run) {
  if (run.is_complete()) return false;
  int64_t steps = 0;
  for (const auto& [number, rank] : run.ranks) {
    for (const auto& [stage, stats] : rank.stages) steps += stats.steps;
  }
  try {
    const Json summary = Json::parse(sys::read_file(directory.summary_json()).value_or(""));
    return summary.at("complete").get<bool>() || steps_in(summary) > steps;
  } catch (const Json::exception&) {
    return false;
  }
}

void write_reports(const Assessment& assessment, const store::Directory& directory) {
  const stats::Run& run = assessment.run;
  std::filesystem::create_directories(directory.root);
  std::vector<int> ranks;
  ranks.reserve(run.ranks.size());
  for (const auto& [number, rank] : run.ranks) ranks.push_back(number);
  // A large job's summaries take as long as thousands of ranks' reports, so they are begun first.
  std::string text;
  std::string json;
  const size_t summaries = run.is_whole_job ? 2 : 0;
  sys::for_each_in_parallel(summaries + ranks.size(), [&](size_t index) {
    if (index >= summaries) {
      write_rank_reports(assessment, directory, ranks[index - summaries]);
    } else if (index == 0) {
      json = summary_json(assessment);
    } else {
      text = summary_report(assessment, Format::text);
    }
  });
  if (!run.is_whole_job) return;
  sys::replace_file(directory.summary_text(), text);
  // These two are the largest, and a disk that has no room for them may have it for summary.json.
  std::exception_ptr failure;
  try {
    sys::replace_file(directory.html(), summary_report(assessment, Format::html));
    if (!run.samples.ranks.empty())
      sys::replace_file(directory.speedscope(), speedscope_json(assessment));
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  sys::replace_file(directory.summary_json(), json);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace profrun::report
