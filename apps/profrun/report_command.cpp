#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "commands.hpp"
#include "launch/console.hpp"
#include "output_format.hpp"
#include "report/markdown.hpp"
#include "report/publish.hpp"
#include "report/summary_json.hpp"
#include "report/summary_text.hpp"
#include "report/trace_report.hpp"
#include "stats/leftovers.hpp"
#include "stats/replay.hpp"
#include "sys/files.hpp"
#include "trace/reader.hpp"

namespace profrun::app {
namespace {

namespace fs = std::filesystem;

/// Gives why the files were left as they are, if the user should know.
std::optional<std::string> rewrite_reports(const report::Assessment& assessment,
                                           const store::Directory& directory, ptrdiff_t were_live) {
  // A launcher waits for this lock at its end, so nothing slow may happen under it.
  const sys::Fd turn = store::lock_directory(directory);
  // One that has ended meanwhile has written newer ones.
  if (std::ranges::count_if(directory.journals(), store::is_live) < were_live) return std::nullopt;
  try {
    stats::take_in_leftovers(directory, assessment.run);
    if (were_live == 0 && report::has_better_reports(directory, assessment.run))
      return "they hold more than the journal, which has since been cut or damaged";
    // Without a first entry there is nothing that could improve on the files.
    if (!assessment.run.header.run_id.empty()) report::write_reports(assessment, directory);
    return std::nullopt;
  } catch (const std::runtime_error& error) {
    return error.what();
  }
}

int report_run(const store::Directory& directory, OutputFormat::Kind format) {
  const ptrdiff_t live = std::ranges::count_if(directory.journals(), store::is_live);
  const stats::Run run = stats::replay(directory.journals());
  const report::Traces traces = report::gather_traces(run, directory);
  const report::Assessment assessment(run, traces);
  if (const auto why = rewrite_reports(assessment, directory, live))
    launch::print_message("the report files were not rewritten: " + *why);
  print(format == OutputFormat::json       ? report::summary_json(assessment)
        : format == OutputFormat::markdown ? report::summary_markdown(assessment)
                                           : report::summary_text(assessment));
  return 0;
}

/// On stderr, if that is a terminal.
class ProgressBar {
 public:
  explicit ProgressBar(size_t files) : files_(files), shown_(::isatty(STDERR_FILENO) != 0) {}

  void show(size_t file, double share) {
    const auto percent = static_cast<size_t>(
        100 * (static_cast<double>(file) + std::min(share, 1.0)) / static_cast<double>(files_));
    if (std::exchange(percent_, percent) == percent) return;
    draw(fmt::format("\rprofrun: reading trace {} of {} [{:<25}] {:3}%", file + 1, files_,
                     std::string(percent / 4, '#'), percent));
  }

  void clear() {
    percent_ = SIZE_MAX;
    draw(launch::takes_escapes() ? "\r\033[K" : "\r" + std::string(79, ' ') + "\r");
  }

 private:
  void draw(const std::string& text) { shown_ = shown_ && sys::write_all(STDERR_FILENO, text); }

  size_t files_;
  bool shown_;
  size_t percent_ = SIZE_MAX;
};

void add_traces_in(const fs::path& folder, std::vector<fs::path>& files) {
  for (const fs::path& path : sys::list_directory(folder)) {
    const std::string name = path.filename().string();
    if (name.starts_with('.') || name == "summary.json") continue;
    if (fs::is_directory(fs::symlink_status(path))) {
      add_traces_in(path, files);
    } else if (name.ends_with(".json") || name.ends_with(".json.gz")) {
      files.push_back(path);
    }
  }
}

std::vector<fs::path> trace_files(const Words& paths) {
  std::vector<fs::path> files;
  for (const std::string& path : paths) {
    const size_t before = files.size();
    if (fs::is_directory(path)) {
      add_traces_in(path, files);
    } else {
      files.emplace_back(path);
    }
    if (files.size() == before) {
      throw std::runtime_error(path + " holds no profrun run, and no .json or .json.gz trace");
    }
  }
  return files;
}

int report_traces(const std::vector<fs::path>& files, OutputFormat::Kind format) {
  std::vector<report::TraceFile> traces;
  std::vector<std::pair<std::string, std::string>> errors;
  ProgressBar bar(files.size());
  for (size_t index = 0; index < files.size(); ++index) {
    const fs::path& file = files[index];
    try {
      auto analysis =
          analysis::analyse(trace::read(file, [&](double share) { bar.show(index, share); }));
      const auto rank = analysis.rank ? analysis.rank : report::rank_in_name(file.filename());
      traces.push_back({file, rank, std::move(analysis)});
    } catch (const std::runtime_error& error) {
      bar.clear();
      launch::print_message(file.string() + ": " + error.what());
      errors.emplace_back(file, error.what());
    }
  }
  bar.clear();
  // Those without a rank keep their order, after the others.
  std::ranges::stable_sort(traces, {},
                           [](const auto& each) { return each.rank.value_or(INT32_MAX); });
  if (format == OutputFormat::json) {
    print(report::traces_json(traces, errors));
  } else if (!traces.empty()) {
    print(format == OutputFormat::markdown ? report::traces_markdown(traces)
                                           : report::traces_text(traces));
  }
  return errors.empty() ? 0 : exit_usage;
}

}  // namespace

int report_command(const Words& words) {
  Arguments arguments(
      "Usage: profrun report [DIR | TRACE...] [--json | --markdown]",
      "Rebuilds a run's reports and prints its summary, or analyses torch.profiler traces.",
      "DIR is profrun-out/latest by default. A TRACE is a file, plain or gzipped, or a folder.");
  OutputFormat options(arguments);
  std::optional<Words> paths = arguments.parse(words);
  if (!paths) return 0;
  const OutputFormat::Kind format = options.kind();
  if (paths->empty()) paths->emplace_back(store::default_directory);
  if (paths->size() == 1) {
    const store::Directory directory{paths->front()};
    if (!fs::exists(directory.root)) {
      throw std::runtime_error(paths->front() + " does not exist; name a run directory or a trace");
    }
    if (!directory.journals().empty()) return report_run(directory, format);
  }
  return report_traces(trace_files(*paths), format);
}

}  // namespace profrun::app
