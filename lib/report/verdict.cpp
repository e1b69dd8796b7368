#include "report/verdict.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>

#include "report/grouped.hpp"
#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "report/table.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Backend;
using protocol::RankSet;
using protocol::Stage;

/// The steps of the first stage that has any, at the pace of its slowest rank.
std::string pace(const run::Run& run) {
  for (size_t index = 0; index < protocol::names_of<Stage>.size(); ++index) {
    const auto stage = static_cast<Stage>(index);
    int64_t steps = 0;
    std::optional<StageView> slowest;
    for (const auto& [number, rank] : run.ranks) {
      const run::StageStats* stats = rank.stage(stage);
      if (stats == nullptr) continue;
      steps = std::max(steps, stats->steps);
      StageView view(run, stage, *stats);
      if (view.is_timed() && (!slowest || view.mean() > slowest->mean()))
        slowest.emplace(std::move(view));
    }
    if (steps == 0) continue;
    std::string text =
        sys::counted(steps, stage == Stage::fit ? "step" : fmt::format("{} step", name_of(stage)));
    if (!slowest) return text;
    text += fmt::format(", {} a step (p95 {})", duration_text(slowest->mean()),
                        duration_text(slowest->times.typical().percentile(95)));
    if (const auto rate = slowest->samples_per_second()) {
      text += fmt::format(", {:.{}f} samples/s", *rate, *rate < 100 ? 2 : 0);
    }
    return text;
  }
  return "no steps";
}

bool is_lost(const run::Window& window) { return window.abandoned && window.trace.empty(); }

bool misses_schedule(const run::Rank& rank, const protocol::Settings& settings) {
  return settings.start && std::ranges::none_of(rank.windows, [&](const run::Window& window) {
           return window.end() > settings.start &&
                  window.start() < settings.end.value_or(INT64_MAX);
         });
}

std::optional<std::string> absent_ranks(const run::Run& run) {
  std::vector<int> absent = run.header.settings.ranks.listed();
  std::erase_if(absent,
                [&](int rank) { return run.ranks.contains(rank) || rank < run.world_size; });
  // Rank 0 is the default, which says nothing about what the user expected.
  const bool by_default = run.header.settings.ranks.text() == "0" && !run.header.settings.start;
  if (absent.empty() || by_default) return std::nullopt;
  const auto seen = static_cast<int64_t>(run.ranks.size());
  const std::string text = fmt::format("{} never appeared: the command ran {}",
                                       RankSet::of(absent).phrase(), sys::counted(seen, "process"));
  if (absent.back() < seen) return text + ", with other ranks; choose among them with --ranks";
  return fmt::format("{0}. To start {1}, {2} --nproc-per-node {1} (-n {1})", text,
                     absent.back() + 1, run.header.spawned_ranks ? "use" : "add");
}

/// The option with which the command tells Python to ignore $PYTHONPATH or sitecustomize.
std::optional<std::string> isolating_option(const std::vector<std::string>& command) {
  auto word = std::ranges::find_if(command, [](const std::string& each) {
    return std::filesystem::path(each).filename().string().starts_with("python");
  });
  if (word == command.end()) return std::nullopt;
  for (++word; word != command.end() && word->starts_with('-'); ++word) {
    const std::string letters = word->substr(0, word->find_first_of("cmWX-", 1));
    if (const size_t at = letters.find_first_of("IES"); at != std::string::npos) {
      return std::string{'-', letters[at]};
    }
    if (word->ends_with('c') || word->ends_with('m')) break;
    if ((*word == "-W" || *word == "-X") && word + 1 != command.end()) ++word;
  }
  return std::nullopt;
}

std::string why_no_steps(const run::Run& run) {
  const std::string remedy =
      R"(call profrun.step() after each step, or write {"event":"step"} to $PROFRUN_PIPE)";
  if (const std::string& name = run.header.settings.step_range; !name.empty()) {
    return "the program ended no NVTX range named " + name +
           "; check the name given to --step-range";
  }
  if (!run.header.adapters) return "--no-auto turned detection off; leave it out, " + remedy;
  if (const auto option = isolating_option(run.header.command)) {
    return fmt::format(
        "python {0} skips the sitecustomize that detects them; leave {0} out, or "
        R"(write {{"event":"step"}} to $PROFRUN_PIPE)",
        *option);
  }
  if (!run.idle_cause.empty()) return run.idle_cause + "; " + remedy;
  return "no process trained with PyTorch, or Python missed profrun's sitecustomize (python -I, -E "
         "or -S, or a replaced PYTHONPATH); " +
         remedy;
}

}  // namespace

std::string headline(const run::Run& run) {
  Grouped captured;
  for (const auto& [number, rank] : run.ranks) {
    for (const run::Window& window : rank.windows) {
      if (is_lost(window) || window.is_open()) continue;
      captured.add(steps_text(window.start(), window.end()), number);
    }
  }
  std::vector<std::string> windows = captured.lines("{1} on {0}");
  if (windows.size() > 3) windows = {sys::counted(static_cast<int64_t>(windows.size()), "window")};
  return fmt::format("{}, {}{}", sys::counted(static_cast<int64_t>(run.ranks.size()), "rank"),
                     pace(run), windows.empty() ? "" : "; captured " + sys::joined(windows, ", "));
}

std::vector<std::string> window_remarks(const run::Run& run, const run::Window& window,
                                        const TraceOutcome& outcome) {
  const protocol::WindowUpdate& update = window.update;
  const std::string steps = steps_text(window.start(), window.end());
  std::vector<std::string> remarks = update.notes;
  if (update.partial) remarks.insert(remarks.begin(), "the window is partial: it holds " + steps);
  if (is_lost(window)) remarks.push_back("the trace of " + steps + " was lost with its process");
  if (!outcome.problem.empty()) remarks.push_back(outcome.problem);
  if (update.dropped > 0) {
    remarks.push_back(fmt::format("the trace of {} lacks {}, dropped at a memory cap or invalid",
                                  steps, sys::counted(update.dropped, "record")));
  }
  const auto unserved = protocol::unserved_options(run.header.settings, update.backend);
  remarks.insert(remarks.end(), unserved.begin(), unserved.end());
  return remarks;
}

std::string why_not_captured(const run::Run& run, int rank) {
  const protocol::Settings& settings = run.header.settings;
  if (!settings.ranks.contains(rank)) {
    return fmt::format("this rank is not selected (--ranks {})", settings.ranks.text());
  }
  if (!settings.start)
    return "no window was asked for; use --start and --end, or profrun ctl start";
  const std::string window = settings.end
                                 ? "the window of " + steps_text(*settings.start, *settings.end)
                                 : fmt::format("the window from step {}", *settings.start);
  const run::StageStats* fit = run.ranks.at(rank).stage(Stage::fit);
  if (!run.ending) return window + " has not been reached yet";
  if (fit == nullptr) return window + " was never reached: there was no training step";
  if (fit->last_step >= *settings.start && fit->first_step < settings.end.value_or(INT64_MAX)) {
    return window + " could not be opened in time";
  }
  return fmt::format("{} was never reached: the job ran {}", window,
                     steps_text(fit->first_step, fit->last_step + 1));
}

std::vector<std::string> warnings(const Assessment& assessment) {
  const run::Run& run = assessment.run;
  const Traces& traces = assessment.traces;
  const protocol::Settings& settings = run.header.settings;
  Grouped grouped;
  for (const auto& [number, rank] : run.ranks) {
    for (const run::Window& window : rank.windows) {
      if (window.update.backend == Backend::host && settings.backend != Backend::host) {
        grouped.add("only steps and ranges were captured (host backend): " + window.update.reason,
                    number);
      }
      for (const std::string& remark : window_remarks(run, window, outcome_of(traces, window))) {
        grouped.add(remark, number);
      }
    }
    if (misses_schedule(rank, settings) && settings.ranks.contains(number) && run.ending &&
        run.has_steps()) {
      grouped.add(why_not_captured(run, number), number);
    }
    if (const int64_t lines = rank.rejected_lines(); lines > 0) {
      grouped.add(sys::counted(lines, "bad line") + " on the pipe", number);
    }
    if (rank.dropped_events > 0) {
      grouped.add(sys::counted(rank.dropped_events, "event") + " could not be delivered", number);
    }
  }
  std::vector<std::string> lines = grouped.lines("{}: {}");
  if (const auto absent = absent_ranks(run); absent && run.ending) lines.push_back(*absent);
  if (const std::vector<int> missing = run.missing_ranks(); !missing.empty()) {
    lines.push_back("missing: nothing was recorded here of " + RankSet::of(missing).phrase());
  }
  std::ranges::copy(assessment.diagnosis.warnings, std::back_inserter(lines));
  if (run.missing_launchers > 0) {
    lines.push_back(
        fmt::format("the run is incomplete: {} of its {} launchers wrote no journal here. If they "
                    "wrote elsewhere, copy the directories together and run profrun report",
                    run.missing_launchers, run.header.launchers));
  } else if (!run.is_complete()) {
    lines.emplace_back(run.ending
                           ? "the run is incomplete: profrun was killed before the job ended"
                           : "the run is incomplete: it is still going, or profrun was killed");
  }
  return lines;
}

std::vector<std::string> remarks(const Assessment& assessment) {
  const run::Run& run = assessment.run;
  std::vector<std::string> lines = warnings(assessment);
  for (const auto& [note, ranks] : run.notes) {
    lines.push_back(RankSet::of({ranks.begin(), ranks.end()}).phrase() + ": " + note);
  }
  for (const run::SlowSpell& spell : run.slow_spells)
    lines.push_back("--capture-slow asked for a window: " + spell_text(spell));
  if (run.ending && run.ending->stopped_after_window)
    lines.emplace_back("--exit-after-window stopped the job");
  if (!assessment.diagnosis.processor.empty()) lines.push_back(assessment.diagnosis.processor);
  return lines;
}

std::string spell_text(const run::SlowSpell& spell) {
  return fmt::format("{} of rank {} took {} or more, against a median of {}",
                     steps_text(spell.first, spell.last + 1), spell.rank, duration_text(spell.time),
                     duration_text(spell.median));
}

std::string diagnosis_text(const analysis::Diagnosis& diagnosis) {
  std::string text;
  int place = 0;
  for (const analysis::Finding& finding : diagnosis.findings) {
    text +=
        paragraph(fmt::format("{}. {}: {}.", ++place, name_of(finding.cause), finding.message), 3) +
        paragraph("   " + finding.advice, 3);
  }
  if (!diagnosis.all_clear.empty()) text += paragraph(sentence(diagnosis.all_clear));
  return text.empty() ? text : "\n" + text;
}

std::vector<std::string> last_words(const Assessment& assessment) {
  const run::Run& run = assessment.run;
  if (!run.ending) return {};
  if (const auto& failure = run.ending->failure) {
    std::vector<std::string> lines = {failure->message};
    lines.insert(lines.end(), failure->details.begin(), failure->details.end());
    return lines;
  }
  std::vector<std::string> lines = assessment.failed_gates;
  if (!run.has_steps() && run.ending->complete)
    lines.push_back("no steps were seen: " + why_no_steps(run));
  return lines;
}

}  // namespace profrun::report
