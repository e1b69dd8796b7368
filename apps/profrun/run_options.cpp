#include "run_options.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "capture/backend.hpp"
#include "capture/probe.hpp"
#include "cluster/placement.hpp"
#include "cluster/torchrun_options.hpp"
#include "gates/condition.hpp"
#include "launch/ingest/journal_clock.hpp"
#include "sys/process.hpp"
#include "sys/text.hpp"

namespace profrun::app {
namespace {

using Text = const std::string&;

constexpr const char* usage = R"(Usage: profrun [options] -- COMMAND [ARG...]
       profrun ctl start|stop|status|stacks [DIR]
       profrun report [DIR | TRACE...] [--json | --markdown]
       profrun compare BASE NEW [--threshold PERCENT] [--strict] [--json | --markdown]
       profrun doctor)";

constexpr const char* examples = R"(Examples:
  profrun --start 10 --end 20 --ranks 0,1 -- python train.py
  profrun -n 8 --log-interval 50 -- python train.py
  profrun ctl start --max-iterations 5
  profrun --end 20 --exit-after-window --strict --fail-if 'step_time_ms.p50>120' -- python train.py
  profrun compare runs/main runs/branch

See profrun(1) for the rest.)";

constexpr const char* use_torchrun = "keep torchrun, and write: profrun -- torchrun ...";

/// Names may hold spaces, so only the spaces around the commas are dropped.
std::set<std::string> name_list(Text text) {
  std::set<std::string> names;
  std::istringstream list(text);
  for (std::string name; std::getline(list >> std::ws, name, ',');) {
    names.insert(name.substr(0, name.find_last_not_of(' ') + 1));
  }
  return names;
}

/// For a name that becomes part of a path.
std::string file_name_part(Text text) {
  if (text.empty() || text == "." || text == ".." || text.size() > 128 ||
      text.find('/') != std::string::npos || sys::printable(text) != text) {
    throw std::invalid_argument(
        "it must be a file name of 1 to 128 bytes, without / or control characters");
  }
  return text;
}

/// With a unit, it is a time since the launch.
void set_edge(Text text, std::optional<int64_t>& step, std::optional<double>& time) {
  step.reset();
  time.reset();
  if (!text.empty() && std::string_view("smhd").find(text.back()) != std::string_view::npos) {
    time = duration(text, true).count();
  } else {
    step = whole_number(text, 0);
  }
}

void add_window_options(Arguments& arguments, store::Header& header, bool& no_gzip) {
  protocol::Settings& settings = header.settings;
  arguments.group("Window");
  arguments.option("--start", "STEP", "First step to capture, counting from 0; or a time, as 30s",
                   [&](Text text) { set_edge(text, settings.start, settings.start_time); });
  arguments.option("--end", "STEP", "First step not to capture; or a time, as 45s",
                   [&](Text text) { set_edge(text, settings.end, settings.end_time); });
  arguments.option("--ranks", "LIST", "Ranks to capture: 0,1 or 0-3,8 or all (default 0)",
                   [&](Text text) { settings.ranks = protocol::RankSet::parse(text); });
  arguments.option("--backend", "NAME", "auto (default), torch, jax, cupti, cuda or host",
                   [&](Text text) {
                     const auto& names = protocol::names_of<protocol::Backend>;
                     settings.backend =
                         static_cast<protocol::Backend>(choice(text, {names.begin(), names.end()}));
                   });
  arguments.flag("--record-shapes,--gen-shape", settings.record_shapes,
                 "Record operators' input shapes");
  arguments.flag("--nvtx-ranges", settings.nvtx_ranges, "Mark steps and ranges for Nsight Systems");
  arguments.flag("--with-stack", settings.with_stack, "Record Python stacks");
  arguments.flag("--with-flops", settings.with_flops, "Estimate operators' FLOPs");
  arguments.flag("--profile-memory", settings.profile_memory, "Record allocations");
  arguments.flag("--no-gzip", no_gzip, "Leave traces uncompressed");
  arguments.option("--delay-iterations", "D", "Open a window on demand at the D-th next step",
                   [&](Text text) { settings.delay_iterations = whole_number(text, 0); });
  arguments.option("--max-iterations", "N", "Close a window on demand after N steps (0: no limit)",
                   [&](Text text) {
                     const int64_t steps = whole_number(text, 0);
                     settings.max_iterations = steps > 0 ? std::optional(steps) : std::nullopt;
                   });
  arguments.option(
      "--step-range", "NAME", "Take the program's NVTX ranges of this name for steps",
      [&](Text text) {
        if (!capture::has_cuda_backends())
          throw std::invalid_argument("this profrun was built without the CUDA Toolkit");
        if (text.empty()) throw std::invalid_argument("it must name a range");
        settings.step_range = text;
      });
  arguments.option("--capture-slow", "FACTOR",
                   "Open a window when steps stay above FACTOR times their median", [&](Text text) {
                     header.capture_slow = positive_number(text);
                     if (header.capture_slow <= 1)
                       throw std::invalid_argument("it must be above 1, such as 1.5");
                   });
}

void add_progress_options(Arguments& arguments, progress::Options& progress,
                          protocol::Settings& settings) {
  arguments.group("Progress");
  arguments.option("--first-step", "N", "The first step's number; auto for a restored optimizer's",
                   [&](Text text) {
                     settings.resumes_numbering = text == "auto";
                     settings.first_step =
                         text == "auto" ? std::nullopt : std::optional(whole_number(text, 0));
                   });
  arguments.option("--peak-tflops", "X", "One device's peak TFLOP/s, for MFU",
                   [&](Text text) { settings.peak_tflops = positive_number(text); });
  arguments.option("--log-interval", "N", "Steps for each line (default 10; 0 or less for none)",
                   [&](Text text) { progress.interval = whole_number(text, INT64_MIN); });
  // The first use of a list option replaces its default, and later ones add to it.
  const auto list = [](std::set<std::string>& names) {
    return [&names, replaced = false](Text text) mutable {
      if (!std::exchange(replaced, true)) names.clear();
      names.merge(name_list(text));
    };
  };
  arguments.option("--skip-accumulate", "LIST",
                   "Metrics not to average (default global_step,consumed_samples)",
                   list(progress.skip_accumulate));
  arguments.option("--exclude-metrics", "LIST", "Metrics not to show (default v_num)",
                   list(progress.exclude));
  arguments.option("--progress-format", "NAME", "nemo (default) or megatron", [&](Text text) {
    progress.format = static_cast<progress::LineFormat>(choice(text, {"nemo", "megatron"}));
  });
  arguments.option("--timers", "STYLE", "minmax (default), max, all or off", [&](Text text) {
    progress.timers =
        static_cast<progress::TimersStyle>(choice(text, {"minmax", "max", "all", "off"}));
  });
  arguments.flag("--phases", progress.phases, "Show the automatic phases among the timers");
}

/// For `--nproc-per-node gpu`.
int gpus_to_use() {
  try {
    const auto count = static_cast<int>(capture::query_driver().gpus.size());
    if (count == 0) throw std::runtime_error("the driver lists none");
    return count;
  } catch (const std::runtime_error& error) {
    throw std::invalid_argument(
        fmt::format("no GPU was found: {}; give a number instead", error.what()));
  }
}

void add_launch_options(Arguments& arguments, launch::Job& job, cluster::PlacementOptions& place,
                        bool& no_auto) {
  const auto number = [](std::optional<int>& value, int least, int most) {
    return [&value, least, most](Text text) {
      value = static_cast<int>(whole_number(text, least, most));
    };
  };
  arguments.group("Launch");
  arguments.option("-n,--nproc-per-node", "N", "Start N ranks, as torchrun does; gpu for one a GPU",
                   [&](Text text) {
                     place.local_ranks = text == "gpu"
                                             ? gpus_to_use()
                                             : static_cast<int>(whole_number(text, 1, 4096));
                   });
  arguments.option("--nnodes", "N", "Nodes in the job", [&place, number](Text text) {
    if (text.find(':') != std::string::npos)
      throw std::invalid_argument(std::string("that range is torchrun's; ") + use_torchrun);
    number(place.nodes, 1, protocol::rank_limit)(text);
  });
  arguments.option("--node-rank", "N", "This node's place among them",
                   number(place.node_rank, 0, protocol::rank_limit));
  arguments.option("--master-addr", "HOST", "The node of rank 0",
                   [&](Text text) { place.master_addr = text; });
  arguments.option("--master-port", "PORT",
                   "Its port (default: a free one; 29500 with several nodes)",
                   number(place.master_port, 1, 65535));
  arguments.flag("--standalone", place.is_standalone, "One node, as for torchrun");
  arguments.option("--shutdown-timeout", "SECONDS",
                   "Time to end after a failure (default 30) or a signal (no limit)",
                   [&](Text text) { job.shutdown_timeout = duration(text, true); });
  arguments.option("--hang-timeout", "SECONDS",
                   "Show the stacks and stop a job that long without a step",
                   [&](Text text) { job.hang_timeout = duration(text); });
  arguments.option("--start-timeout", "SECONDS", "The same, for the time before the first step",
                   [&](Text text) { job.start_timeout = duration(text); });
  arguments.option("--sample-rate", "HZ", "Python stack samples a second; 0 for none",
                   [&](Text text) {
                     const double rate = job.sample_rate.emplace(positive_number(text, true));
                     if (rate > 1000 || (rate > 0 && rate < 1))
                       throw std::invalid_argument("it must be 0, or from 1 to 1000");
                   });
  arguments.flag("--no-auto", no_auto, "Do not detect steps; the program reports them");
}

void add_output_options(Arguments& arguments, RunOptions& options) {
  store::Header& header = options.job.header;
  arguments.group("Output");
  arguments.option("-o,--output-dir", "DIR",
                   "The run directory (default profrun-out/<run id>); or s3://, gs://",
                   [&](Text text) {
                     if (text.empty()) throw std::invalid_argument("it must name a directory");
                     options.output = text;
                   });
  arguments.option("--filename", "NAME", "Reports are {stage}-NAME-{rank}.txt (default profile)",
                   [&](Text text) { header.filename = file_name_part(text); });
  arguments.option("--run-id", "ID", "The run's name", [&](Text text) {
    if (text == "latest")
      throw std::invalid_argument("that is the name of the link to the newest run");
    header.run_id = file_name_part(text);
  });
}

void add_ci_options(Arguments& arguments, store::Header& header) {
  arguments.group("CI");
  arguments.flag("--exit-after-window", header.exit_after_window,
                 "Stop the job once the window is saved, and exit 0");
  arguments.flag("--strict", header.strict, "Exit 3 on no step, no capture, lost events or a NaN");
  arguments.option("--fail-if", "EXPR",
                   "Exit 3 if it holds on any rank, as in 'step_time_ms.p50>120'", [&](Text text) {
                     gates::Condition::parse(text);
                     header.fail_if.push_back(text);
                   });
}

void normalize_window(protocol::Settings& settings) {
  if ((settings.start || settings.end) && (settings.start_time || settings.end_time))
    throw std::invalid_argument(
        "--start and --end must both be steps, or both be times such as 30s");
  if (const std::optional<double> end = settings.end_time) {
    const double start = settings.start_time.emplace(settings.start_time.value_or(0));
    if (*end <= start)
      throw std::invalid_argument(fmt::format("--end {}s is not after --start {}s", *end, start));
  }
  if (!settings.end) return;
  const int64_t start = settings.start.value_or(0);
  if (*settings.end < start) {
    throw std::invalid_argument(fmt::format("--end {} is before --start {}", *settings.end, start));
  }
  settings.start = start;
  // Equal values capture that one step.
  settings.end = std::max(*settings.end, start + 1);
}

std::optional<Words> parse_own_words(Arguments& arguments, const Words& words) try {
  return arguments.parse(words);
} catch (const UnknownOption& unknown) {
  if (!cluster::is_torchrun_option(unknown.word)) throw;
  throw std::invalid_argument(
      fmt::format("{} is an option of torchrun's; {}", unknown.word, use_torchrun));
}

}  // namespace

std::optional<RunOptions> parse_run_options(const Words& words) {
  RunOptions options;
  store::Header& header = options.job.header;
  cluster::PlacementOptions place;
  bool no_gzip = false;
  bool no_auto = false;
  Arguments arguments(
      usage, "Runs a training job, shows its progress, and profiles the steps you ask for.",
      examples);
  arguments.version("profrun " PROFRUN_VERSION);
  add_window_options(arguments, header, no_gzip);
  add_progress_options(arguments, options.job.progress, header.settings);
  add_launch_options(arguments, options.job, place, no_auto);
  add_output_options(arguments, options);
  add_ci_options(arguments, header);

  const auto dashes = std::ranges::find(words, "--");
  const std::optional<Words> stray = parse_own_words(arguments, {words.begin(), dashes});
  if (!stray) return std::nullopt;
  if (!stray->empty()) {
    throw std::invalid_argument(fmt::format(
        "{} is neither an option nor a profrun command; the command to run goes after --",
        stray->front()));
  }
  if (dashes != words.end()) header.command.assign(dashes + 1, words.end());
  if (header.command.empty() || header.command.front().empty()) {
    throw std::invalid_argument(
        "no command to run; give one after --, as in: profrun -- python train.py");
  }

  normalize_window(header.settings);
  header.gzip = !no_gzip;
  header.adapters = !no_auto;
  header.host = sys::host_name();
  header.started = launch::journal_time();
  place.has_output = options.output.has_value();
  options.job.placement = cluster::place_job(place, header);
  options.job.secrets = store::Secrets(header.command, sys::environment_entries());
  options.job.command = std::exchange(header.command, options.job.secrets.masked_command());
  return options;
}

}  // namespace profrun::app
