#include "report/warnings.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "analysis/limits_text.hpp"
#include "report/failure_text.hpp"
#include "report/messages_by_rank.hpp"
#include "report/numbers.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Backend;
using protocol::RankSet;
using protocol::Stage;

bool misses_window(const stats::Run& run, const stats::Rank& rank) {
  const protocol::Settings& settings = run.header.settings;
  const bool misses_order =
      run.has_orders_at_once && !run.has_training_steps() && !run.has_capture_outside_steps();
  if (settings.start_time || misses_order) return rank.windows.empty();
  return settings.start && run.has_steps() &&
         std::ranges::none_of(rank.windows, [&](const stats::Window& window) {
           return window.meets_schedule(settings);
         });
}

std::optional<std::string> absent_ranks_warning(const stats::Run& run) {
  std::vector<int> absent = run.header.settings.ranks.listed();
  std::erase_if(absent,
                [&](int rank) { return run.ranks.contains(rank) || rank < run.world_size; });
  // --ranks defaults to 0, so that value alone does not show that the user expected a rank 0.
  const bool by_default = run.header.settings.ranks.text() == "0" && !run.header.settings.start;
  // A process that never steps sends nothing. Without steps, the number of processes is known only
  // if profrun started them.
  const bool is_count_known = run.header.spawned_ranks || run.has_steps();
  if (absent.empty() || by_default || !is_count_known) return std::nullopt;
  const auto seen = std::ssize(run.ranks);
  const std::string text =
      fmt::format("{} never appeared: the command ran {}",
                  sys::shortened(RankSet::of(absent).phrase(), 200), sys::counted(seen, "process"));
  if (absent.back() < seen) return text + ", with other ranks; choose among them with --ranks";
  return fmt::format("{0}. To start {1}, {2} --nproc-per-node {1} (-n {1})", text,
                     absent.back() + 1, run.header.spawned_ranks ? "use" : "add");
}

std::string why_not_captured_by_time(const stats::Run& run) {
  if (!run.ending) return "the window has not opened yet";
  const std::optional<double>& start = run.header.settings.start_time;
  if (start && run.ranks.begin()->second.clock.latest.count() < *start)
    return "the window from " + duration_text(*start) + " was never reached: the job ended before";
  if (run.has_training_steps()) return "the window never opened: no step began in its time";
  return "the window never opened: without steps, that takes a Python process that is computing "
         "with PyTorch or JAX";
}

void add_lost_data(MessagesByRank& messages, int number, const stats::Rank& rank) {
  if (const stats::StageStats* fit = rank.stage(Stage::fit);
      fit != nullptr && fit->untimed_steps > 0) {
    messages.add(fmt::format("the {}'s time is missing for {}, which no time includes",
                             fit->device_name(), sys::counted(fit->untimed_steps, "step")),
                 number);
  }
  if (const int64_t lines = rank.rejected_lines(); lines > 0) {
    messages.add(sys::counted(lines, "bad line") + " on the pipe", number);
  }
  if (rank.dropped_events > 0) {
    messages.add(sys::counted(rank.dropped_events, "event") + " could not be delivered", number);
  }
}

/// For each kind, the rank that is worst off stands for all.
void add_limit_warnings(const Assessment& assessment, std::vector<std::string>& lines) {
  const stats::Run& run = assessment.run;
  if (run.ranks.empty()) return;
  const stats::Rank& throttled = std::ranges::max_element(run.ranks, {}, [](const auto& each) {
                                   return each.second.limits.throttled_share();
                                 })->second;
  const bool is_in_finding =
      std::ranges::any_of(assessment.diagnosis.findings, [](const auto& finding) {
        return std::ranges::count(finding.evidence, "quota_cores", &analysis::Figure::name) > 0;
      });
  if (const std::string text = analysis::throttling_text(throttled.limits);
      !text.empty() && !is_in_finding)
    lines.push_back(fmt::format("on {}, the job {}", throttled.host, text));

  const stats::Rank& silent =
      std::ranges::max_element(run.ranks, {}, [](const auto& each) {
        return std::pair(!each.second.has_whole_journal, each.second.limits.is_memory_near_limit());
      })->second;
  if (const std::string text = analysis::last_memory_text(silent.limits);
      !text.empty() && !silent.has_whole_journal && !run.is_running && run.damaged_journals.empty())
    lines.push_back(fmt::format("the journal of {} has no ending; {}", silent.host, text));
}

void add_restarts(const stats::Run& run, std::vector<std::string>& lines) {
  constexpr size_t most_shown = 3;
  for (const stats::Restart& restart : run.restarts | std::views::take(most_shown)) {
    const std::optional<store::Ending>& ending = restart.ending;
    std::string end = "SIGKILL, or the loss of its node";
    if (ending && ending->complete) {
      end = ending->failure ? message_of(*ending->failure)
                            : fmt::format("status {}", ending->exit_code);
    } else if (restart.limits.is_memory_near_limit()) {
      end += "; " + analysis::last_memory_text(restart.limits);
    }
    lines.push_back(
        fmt::format("a launcher on {} was restarted while the job went on; its steps count too, "
                    "and it had ended with: {}",
                    restart.host, end));
  }
  if (run.restarts.size() > most_shown)
    lines.push_back(fmt::format("in all, {} launchers were restarted", run.restarts.size()));
}

}  // namespace

std::vector<std::string> window_notes(const stats::Run& run, const stats::Window& window,
                                      const TraceOutcome& outcome) {
  const protocol::WindowUpdate& update = window.update;
  const std::string steps = extent_text(window);
  std::vector<std::string> notes = update.notes;
  if (update.partial) notes.insert(notes.begin(), "the window is partial: it holds " + steps);
  if (window.is_lost()) notes.push_back("the trace of " + steps + " was lost with its process");
  if (!outcome.problem.empty()) notes.push_back(outcome.problem);
  if (outcome.lacks_kernels) {
    notes.push_back("CUPTI recorded no kernel in " + steps +
                    ", so GPU time is missing, not zero. Another tool, such as nsys, ncu or an "
                    "earlier profiler in the process, may hold CUPTI: run without it");
  }
  if (update.dropped > 0) {
    notes.push_back(fmt::format("the trace of {} lacks {}, dropped at a memory cap or invalid",
                                steps, sys::counted(update.dropped, "record")));
  }
  const auto unserved = protocol::unsupported_options(run.header.settings, update.backend);
  notes.insert(notes.end(), unserved.begin(), unserved.end());
  return notes;
}

std::string why_not_captured(const stats::Run& run, int rank) {
  const protocol::Settings& settings = run.header.settings;
  if (!settings.ranks.contains(rank)) {
    return fmt::format("this rank is not selected (--ranks {})", settings.ranks.text());
  }
  if (settings.start_time || (run.has_orders_at_once && !run.has_training_steps()))
    return why_not_captured_by_time(run);
  if (!settings.start)
    return "no window was asked for; use --start and --end, or profrun ctl start";
  const std::string window = settings.end
                                 ? "the window of " + steps_text(*settings.start, *settings.end)
                                 : fmt::format("the window from step {}", *settings.start);
  const stats::StageStats* fit = run.ranks.at(rank).stage(Stage::fit);
  if (!run.ending) return window + " has not been reached yet";
  if (fit == nullptr) return window + " was never reached: there was no training step";
  if (fit->last_step >= *settings.start && fit->first_step < settings.end.value_or(INT64_MAX)) {
    return window + " could not be opened in time";
  }
  std::string text = fmt::format("{} was never reached: the job ran {}", window,
                                 steps_text(fit->first_step, fit->last_step + 1));
  if (const auto restored = run.ranks.at(rank).facts.restored_steps;
      restored && fit->first_step == 0) {
    text += fmt::format(
        ". Its optimizer was restored at step {:.0f}, from which --first-step auto counts",
        *restored);
  }
  return text;
}

std::vector<std::string> warnings(const Assessment& assessment) {
  const stats::Run& run = assessment.run;
  const Traces& traces = assessment.traces;
  const protocol::Settings& settings = run.header.settings;
  MessagesByRank messages;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      if (window.update.backend == Backend::host && settings.backend != Backend::host) {
        messages.add("only steps and ranges were captured (host backend): " + window.update.reason,
                     number);
      }
      for (const std::string& note : window_notes(run, window, outcome_of(traces, window))) {
        messages.add(note, number);
      }
    }
    if (settings.ranks.contains(number) && run.ending && misses_window(run, rank))
      messages.add(why_not_captured(run, number), number);
    add_lost_data(messages, number, rank);
  }
  std::vector<std::string> lines = messages.lines("{}: {}");
  if (const auto absent = absent_ranks_warning(run); absent && run.ending) lines.push_back(*absent);
  if (const std::vector<int> missing = run.missing_ranks(); !missing.empty()) {
    lines.push_back("missing: nothing was recorded here of " + RankSet::of(missing).phrase());
  }
  if (run.unknown_events > 0) {
    lines.push_back(
        fmt::format("{} of an unknown name on the pipe had no effect: {}; see profrun-protocol(7)",
                    sys::counted(run.unknown_events, "event"),
                    sys::joined({run.unknown_names.begin(), run.unknown_names.end()}, ", ")));
  }
  for (const std::string& problem : run.samples.problems)
    lines.push_back("a process's stacks were not sampled: " + problem);
  std::ranges::copy(assessment.diagnosis.warnings, std::back_inserter(lines));
  if (run.missing_launchers > 0) {
    lines.push_back(
        fmt::format("the run is incomplete: {} of its {} launchers wrote no journal here. If they "
                    "wrote elsewhere, copy the directories together and run profrun report",
                    run.missing_launchers, run.header.launchers));
  } else if (!run.damaged_journals.empty()) {
    lines.push_back("the run is incomplete, and its figures may be wrong: events/" +
                    run.damaged_journals.front() + " is damaged");
  } else if (!run.is_complete()) {
    lines.emplace_back(run.ending
                           ? "the run is incomplete: profrun was killed before the job ended"
                           : "the run is incomplete: it is still going, or profrun was killed");
  }
  add_restarts(run, lines);
  add_limit_warnings(assessment, lines);
  return lines;
}

std::vector<std::string> warnings_and_notes(const Assessment& assessment) {
  const stats::Run& run = assessment.run;
  std::vector<std::string> lines = warnings(assessment);
  for (const auto& [note, ranks] : run.notes) {
    lines.push_back(RankSet::of({ranks.begin(), ranks.end()}).phrase() + ": " + note);
  }
  for (const stats::SlowSpell& spell : run.slow_spells)
    lines.push_back("--capture-slow asked for a window: " + spell_text(spell));
  if (run.ending && run.ending->stopped_after_window)
    lines.emplace_back("--exit-after-window stopped the job");
  if (!assessment.diagnosis.processor.empty()) lines.push_back(assessment.diagnosis.processor);
  return lines;
}

std::string spell_text(const stats::SlowSpell& spell) {
  return fmt::format("{} of rank {} took {} or more, against a median of {}",
                     steps_text(spell.first, spell.last + 1), spell.rank, duration_text(spell.time),
                     duration_text(spell.median));
}

}  // namespace profrun::report
