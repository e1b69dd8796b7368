#include "commands.hpp"
#include "local_paths.hpp"
#include "output_format.hpp"
#include "publish/comparison.hpp"
#include "report/reports.hpp"

namespace profrun::app {

int compare_command(const Words& words) {
  double threshold = 5;
  bool strict = false;
  Arguments arguments(
      "Usage: profrun compare BASE NEW [--threshold PERCENT] [--strict] [--json | --markdown]",
      "Says whether NEW is slower or faster than BASE, and what changed. Exits 3 on a regression, "
      "or if\na NEW run failed.",
      "BASE and NEW are each a run directory, or a folder of repeated runs: three or more is "
      "best.\nOr each is a trace, or a folder with the traces of one job.\nA path may be an s3:// "
      "or gs:// URL.");
  arguments.option("--threshold", "PERCENT", "The slowdown that is still a pass (default 5)",
                   [&](const std::string& text) {
                     threshold = positive_number(
                         text.substr(0, text.size() - (text.ends_with('%') ? 1 : 0)), true);
                   });
  arguments.flag("--strict", strict, "Exit 3 also when it is undecided");
  OutputFormat output(arguments);
  const std::optional<Words> paths = arguments.parse(words);
  if (!paths) return 0;
  output.check();
  if (paths->size() != 2)
    throw std::invalid_argument("compare takes two paths, BASE and NEW; see --help");

  const LocalPaths local(*paths);
  const analysis::Comparison result =
      publish::compare_paths(local.paths.front(), local.paths.back(), threshold / 100);
  print(output.is_json() ? report::comparison_json(result)
                         : report::comparison_report(result, output.format()));
  const bool fails = result.outcome == analysis::Outcome::regression || result.has_failed_run ||
                     (strict && result.outcome == analysis::Outcome::undecided);
  return fails ? report::exit_gate_failed : 0;
}

}  // namespace profrun::app
