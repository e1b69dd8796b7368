#include <set>

#include "commands.hpp"
#include "whole_job.hpp"

namespace profrun::app {
namespace {

void carry_out(const launch::Request& request, const store::Directory& directory) {
  launch::JobContact job(directory);
  if (job.asks_whole_job()) {
    if (request.action == "status") return print(whole_job_status(job));
    return print(request.action == "stacks" ? whole_job_stacks(job)
                                            : order_whole_job(job, request));
  }
  std::string findings;
  const auto meanwhile = [&] {
    if (request.action == "status") findings = findings_so_far(job);
  };
  for (const auto& answer : job.ask(request, meanwhile).given) print(answer.text);
  print(findings);
}

}  // namespace

int ctl_command(const Words& words) {
  using Text = const std::string&;
  launch::Request request;
  Arguments arguments(
      "Usage: profrun ctl start|stop|status|stacks [DIR] [options]",
      "Opens or closes a capture window in a running job, or shows where it is.",
      "DIR is profrun-out/latest by default. The options default to the run's own.");
  arguments.group("Options of start");
  arguments.option("--ranks", "LIST", "Ranks to capture: 0,1 or 0-3,8 or all",
                   [&](Text text) { request.ranks = protocol::RankSet::parse(text).text(); });
  arguments.option("--delay-iterations", "D", "Open the window at the D-th next step",
                   [&](Text text) { request.delay_iterations = whole_number(text, 0); });
  arguments.option("--max-iterations", "N", "Close it after N steps (0: no limit)",
                   [&](Text text) { request.max_iterations = whole_number(text, 0); });
  arguments.option("--duration", "SECONDS", "Close it after that long; this needs no steps",
                   [&](Text text) { request.duration = duration(text).count(); });
  const std::optional<Words> rest = arguments.parse(words);
  if (!rest) return 0;

  request.action = rest->empty() ? "" : rest->front();
  if (!std::set<std::string>{"start", "stop", "status", "stacks"}.contains(request.action)) {
    throw std::invalid_argument("ctl needs one of start, stop, status or stacks");
  }
  if (rest->size() > 2 || rest->back().starts_with("--")) {
    throw std::invalid_argument("ctl does not take " + rest->back() + "; see profrun ctl --help");
  }
  if (request.action != "start" &&
      (request.ranks || request.delay_iterations || request.max_iterations || request.duration)) {
    throw std::invalid_argument("only ctl start takes options");
  }
  if (request.duration && (request.delay_iterations || request.max_iterations)) {
    throw std::invalid_argument(
        "--duration goes by the clock, so it takes no --delay-iterations or --max-iterations");
  }
  carry_out(request, {rest->size() == 2 ? rest->back() : store::default_directory});
  return 0;
}

}  // namespace profrun::app
