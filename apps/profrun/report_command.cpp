#include <algorithm>

#include "commands.hpp"
#include "launch/console.hpp"
#include "report/publish.hpp"
#include "report/summary_json.hpp"
#include "report/summary_text.hpp"
#include "run/replay.hpp"

namespace profrun::app {
namespace {

int report_run(const run::Directory& directory, bool json) {
  if (!std::filesystem::exists(directory.root)) {
    throw std::runtime_error(directory.root.string() + " does not exist; name a run directory");
  }
  // A live run's files have one writer: its launcher.
  const bool live = std::ranges::any_of(directory.journals(), run::is_live);
  const run::Run run = run::replay(directory);
  const report::Traces traces = report::gather_traces(run, directory);
  try {
    if (!live) report::write_reports(run, traces, directory);
  } catch (const std::system_error& error) {
    launch::print_message(std::string("the report files were not rewritten: ") + error.what());
  }
  print(json ? report::summary_json(run, traces) : report::summary_text(run, traces));
  return 0;
}

}  // namespace

int report_command(const Words& words) {
  bool json = false;
  Arguments arguments(
      "Usage: profrun report [DIR] [--json]",
      "Rebuilds a run's reports from its journal and traces, and prints the summary.",
      "DIR is profrun-out/latest by default.");
  arguments.flag("--json", json, "Print JSON instead of text");
  const std::optional<Words> paths = arguments.parse(words);
  if (!paths) return 0;
  if (paths->size() > 1) throw std::invalid_argument("report takes one run directory");
  return report_run({paths->empty() ? run::default_directory : paths->front()}, json);
}

}  // namespace profrun::app
