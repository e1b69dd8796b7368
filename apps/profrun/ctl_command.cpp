#include "commands.hpp"
#include "launch/control/client.hpp"

namespace profrun::app {

int ctl_command(const Words& words) {
  using Text = const std::string&;
  using Action = launch::Request::Action;
  std::optional<protocol::RankSet> ranks;
  std::optional<int64_t> delay;
  std::optional<int64_t> length;
  std::optional<protocol::Seconds> time;
  Arguments arguments(
      "Usage: profrun ctl start|stop|status|stacks [DIR] [options]",
      "Opens or closes a capture window in a running job, or shows where it is.",
      "DIR is profrun-out/latest by default. The options default to the run's own.");
  arguments.group("Options of start");
  arguments.option("--ranks", "LIST", "Ranks to capture: 0,1 or 0-3,8 or all",
                   [&](Text text) { ranks = protocol::RankSet::parse(text); });
  arguments.option("--delay-iterations", "D", "Open the window at the D-th next step",
                   [&](Text text) { delay = whole_number(text, 0); });
  arguments.option("--max-iterations", "N", "Close it after N steps (0: no limit)",
                   [&](Text text) { length = whole_number(text, 0); });
  arguments.option("--duration", "SECONDS", "Close it after that long; this needs no steps",
                   [&](Text text) { time = duration(text); });
  const std::optional<Words> rest = arguments.parse(words);
  if (!rest) return 0;

  const auto action = protocol::from_name<Action>(rest->empty() ? "" : rest->front());
  if (!action) {
    throw std::invalid_argument("ctl needs one of start, stop, status or stacks");
  }
  if (rest->size() > 2 || rest->back().starts_with("--")) {
    throw std::invalid_argument("ctl does not take " + rest->back() + "; see profrun ctl --help");
  }
  if (action != Action::start && (ranks || delay || length || time)) {
    throw std::invalid_argument("only ctl start takes options");
  }
  if (time && (delay || length)) {
    throw std::invalid_argument(
        "--duration goes by the clock, so it takes no --delay-iterations or --max-iterations");
  }
  launch::JobContact job({rest->size() == 2 ? rest->back() : store::default_directory});
  const protocol::Settings& own = job.header().settings;
  launch::WindowRequest window{action == Action::stop ? protocol::RankSet::parse("all")
                                                      : ranks.value_or(own.ranks)};
  if (time) {
    window.until = {.time = std::min(*time, protocol::Seconds(1e9)), .is_relative = true};
  } else if (action == Action::start) {
    window = launch::on_demand(window.ranks, delay.value_or(own.delay_iterations),
                               length ? length : own.max_iterations);
  }
  print(action == Action::status   ? job_status(job)
        : action == Action::stacks ? job_stacks(job)
                                   : order_window(job, *action, window));
  return 0;
}

}  // namespace profrun::app
