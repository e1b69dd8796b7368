#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "report/numbers.hpp"
#include "report/outlines/one_channel.hpp"
#include "report/outlines/sections.hpp"
#include "report/reports.hpp"
#include "report/stage_view.hpp"
#include "report/throughput.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Backend;
using protocol::Stage;

Table step_times_table(const StageView& view) {
  const stats::StepTimes::Split& times = view.times;
  Table table{{view.is_on_device()
                   ? fmt::format("Step time on the {} (ms)", view.stats.device_name())
                   : "Step time (ms)",
               "Steps", "Mean", "p50", "p95", "p99", "Max"}};
  const auto add_spread = [&](const char* name, const stats::Distribution& spread) {
    const int64_t steps = spread.tally().count;
    if (steps > 0) table.rows.push_back(step_times_row(name, steps, spread));
  };
  add_spread(view.is_steady() ? "steady state" : "all steps", times.typical());
  const auto add = [&](const char* name, const stats::Tally& tally) {
    if (tally.count > 0)
      table.rows.push_back({name, std::to_string(tally.count), milliseconds(tally.mean())});
  };
  // The steps before and after a window are shown apart, since a profiler can leave a job slower.
  if (const stats::Tally& steady = times.steady.tally(); times.later.count > 0) {
    add("  before any window",
        {steady.count - times.later.count, steady.total - times.later.total});
    add("  after a window", times.later);
  }
  add("first step", times.first);
  add("while a rank was capturing", times.capturing);
  if (view.is_on_device()) add_spread("on the host", view.host_times().typical());
  return table;
}

Blocks steps_blocks(const StageView& view) {
  const stats::StageStats& stats = view.stats;
  Blocks blocks = {fmt::format(
      "{}, from {} to {}{}{}.", sys::counted(stats.steps, "step"), stats.first_step,
      stats.last_step, view.is_timed() ? ", in " + duration_text(view.times.total()) : "",
      stats.skipped > 0 ? fmt::format("; {} skipped their update", stats.skipped) : "")};
  if (stats.untimed_steps > 0) {
    blocks.emplace_back(fmt::format("The {}'s time is missing for {}, which no time here includes.",
                                    stats.device_name(),
                                    sys::counted(stats.untimed_steps, "step")));
  }
  if (!view.is_timed()) {
    blocks.emplace_back("Their durations are not known.");
    return blocks;
  }
  blocks.emplace_back(step_times_table(view));
  if (!view.is_steady()) {
    blocks.emplace_back(
        "No steady state remains without the first step and those of a capture, so "
        "the figures cover all steps.");
  }
  if (stats.evaluation > Seconds{})
    blocks.emplace_back("Evaluation between steps took another " + duration_text(stats.evaluation) +
                        ".");
  if (const auto rate = view.samples_per_second()) {
    const auto consumed = stats.consumed_samples();
    blocks.emplace_back(
        fmt::format("Over all ranks: {:.2f} samples per second{}.", *rate,
                    consumed ? fmt::format(", {} consumed samples", *consumed) : ""));
  }
  return blocks;
}

Blocks metrics_blocks(const stats::StageStats& stats) {
  Table table{{"Metric", "Last", "Mean", "Min", "Max", "Non-finite"}};
  List strings;
  const auto number = [](double value) {
    return std::abs(value) < 1e12 ? metric_text(value) : fmt::format("{:.4g}", value);
  };
  for (const auto& [name, metric] : stats.metrics) {
    const auto* last = std::get_if<double>(&metric.last);
    if (last == nullptr) strings.items.push_back(name + ": " + std::get<std::string>(metric.last));
    if (metric.finite + metric.non_finite == 0) continue;
    const auto finite = [&](double value) { return metric.finite > 0 ? number(value) : "-"; };
    table.rows.push_back({name, last != nullptr ? number(*last) : "-", finite(metric.mean()),
                          finite(metric.min), finite(metric.max),
                          std::to_string(metric.non_finite)});
  }
  return {std::move(table), std::move(strings)};
}

Table ranges_table(const StageView& view) {
  std::vector<std::pair<std::string, stats::RangeStats>> ranges(view.stats.ranges.begin(),
                                                                view.stats.ranges.end());
  std::ranges::stable_sort(ranges, std::greater(),
                           [](const auto& range) { return range.second.total; });
  const Seconds whole = view.host_times().total();
  Table table{{"Range", "Calls", "Mean (ms)", "Total (ms)", "Share"}};
  for (const auto& [name, range] : ranges) {
    table.rows.push_back(
        {name, std::to_string(range.calls),
         range.calls > 0 ? milliseconds(range.total / static_cast<double>(range.calls)) : "-",
         milliseconds(range.total), share_text(range.total, whole)});
  }
  if (const auto rest = view.unaccounted()) {
    table.rows.push_back({"(in no phase)", "", "", milliseconds(*rest), share_text(*rest, whole)});
  }
  table.note = "These are host times, over all steps; the share is of the steps' time.";
  return table;
}

/// "data, gc and checkpoint".
std::string stall_phases() {
  std::vector<std::string> names;
  for (const protocol::PhaseTraits& phase : protocol::phase_table) {
    if (phase.kind == protocol::PhaseKind::stall) names.emplace_back(phase.name);
  }
  return sys::joined({names.begin(), names.end() - 1}, ", ") + " and " + names.back();
}

Blocks device_phases_blocks(const stats::StageStats& stats, const stats::Facts& facts) {
  const bool has_one_channel = facts.has_one_channel == 1;
  if (stats.device_phases.empty()) return has_one_channel ? Blocks{one_channel_note} : Blocks{};
  Table table{{"Phase", "Calls", "Mean (ms)", "Total (ms)"}};
  for (const auto& [name, tally] : stats.device_phases) {
    if (tally.count == 0) continue;
    table.rows.push_back(
        {name, std::to_string(tally.count), milliseconds(tally.mean()), milliseconds(tally.total)});
  }
  table.note = fmt::format(
      "These are times on the {0}'s own timeline, so {1} are what the {0} waited for them.",
      stats.device_name(), stall_phases());
  if (has_one_channel) return {table, one_channel_note};
  if (stats.steps_with_untimed_waits > 0) {
    table.note += fmt::format(
        " On {} of the steps not all the waits for other ranks were timed, and the passes hold "
        "the others.",
        stats.steps_with_untimed_waits);
  }
  return {table};
}

Blocks device_blocks(const stats::DeviceStats& device) {
  if (device.readings == 0) return {"Memory and power were not read: " + device.problem + "."};
  Blocks blocks = {sys::counted(device.readings, "reading") +
                   " of the whole device, through NVML."};
  if (device.peak_memory && device.total_memory) {
    blocks.emplace_back(fmt::format("Memory: at most {} of {}.",
                                    bytes_text(static_cast<double>(*device.peak_memory)),
                                    bytes_text(static_cast<double>(*device.total_memory))));
  }
  if (device.watts.finite > 0) {
    blocks.emplace_back(fmt::format("Power: {:.0f} W on average, at most {:.0f} W.",
                                    device.watts.mean(), device.watts.max));
  }
  for (const auto& [reason, count] : device.throttled) {
    blocks.emplace_back(fmt::format("Throttled ({}) in {} of {}.", reason, count,
                                    sys::counted(device.clock_readings, "reading")));
  }
  if (!device.throttled.empty() && device.faults.empty())
    blocks.emplace_back("A busy GPU reaches its default power cap by design.");
  if (device.clock_readings > 0 && device.throttled.empty())
    blocks.emplace_back("Never throttled.");
  return blocks;
}

Blocks window_blocks(const stats::Run& run, const stats::Window& window,
                     const TraceOutcome& outcome) {
  const protocol::WindowUpdate& update = window.update;
  const bool is_capturing = window.is_open() && !window.abandoned;
  Blocks blocks = {fmt::format("{} {} with the {} backend: {}.",
                               is_capturing ? "Capturing, so far," : "Captured",
                               extent_text(window), name_of(update.backend), update.reason)};
  if (outcome.exists) blocks.emplace_back("Trace: " + window.trace);
  if (update.overhead > Seconds{} && update.backend != Backend::host && !window.is_open())
    blocks.emplace_back(std::string("Opening and closing it held ") +
                        (window.is_outside_steps() ? "the job" : "training") + " up for " +
                        duration_text(update.overhead) + ".");
  if (outcome.analysis && outcome.analysis->unknown_device_events > 0)
    blocks.emplace_back("Note: " + unknown_events_text(outcome.analysis->unknown_device_events) +
                        ".");
  else if (outcome.analysis && !outcome.analysis->gpu)
    blocks.emplace_back("The trace has no GPU work, so there are no device times.");
  List notes;
  for (const std::string& note : window_notes(run, window, outcome))
    notes.items.push_back("Note: " + note + ".");
  blocks.emplace_back(std::move(notes));
  return blocks;
}

void add_windows(Sections& sections, const Assessment& assessment, int number) {
  const stats::Run& run = assessment.run;
  const stats::Rank& rank = run.ranks.at(number);
  if (rank.windows.empty())
    sections.push_back(
        {"window", {"Nothing was captured: " + why_not_captured(run, number) + "."}});
  for (const stats::Window& window : rank.windows) {
    const TraceOutcome& outcome = outcome_of(assessment.traces, window);
    sections.push_back({"window", window_blocks(run, window, outcome)});
    if (outcome.analysis)
      std::ranges::move(trace_sections(*outcome.analysis), std::back_inserter(sections));
  }
}

std::vector<analysis::SlowStep> slowest_of(const analysis::Diagnosis& diagnosis, int rank) {
  std::vector<analysis::SlowStep> steps;
  const auto found =
      std::ranges::lower_bound(diagnosis.ranks, rank, {}, &analysis::RankProfile::rank);
  if (found == diagnosis.ranks.end() || found->rank != rank) return steps;
  for (const stats::StepRecord& sample : found->slowest) steps.emplace_back(*found, sample);
  return steps;
}

List rank_warnings(const stats::Run& run, int number) {
  const stats::Rank& rank = run.ranks.at(number);
  List list;
  for (const auto& [text, ranks] : run.notes) {
    if (ranks.contains(number)) list.items.push_back("Note: " + text + ".");
  }
  for (const auto& [kind, rejected] : rank.rejections) {
    list.items.push_back(
        fmt::format("{} rejected: {}.{}", sys::counted(rejected.count, "line"), kind,
                    rejected.first.empty() ? "" : " The first: " + rejected.first));
  }
  if (rank.dropped_events > 0)
    list.items.push_back(sys::counted(rank.dropped_events, "event") + " could not be delivered.");
  return list;
}

Sections rank_sections(const Assessment& assessment, int number, Stage stage) {
  const stats::Rank& rank = assessment.run.ranks.at(number);
  Sections sections;
  if (const stats::StageStats* stats = rank.stage(stage)) {
    const StageView view(assessment.run, stage, *stats);
    sections.push_back({"steps", steps_blocks(view)});
    if (stage == Stage::fit) {
      std::ranges::move(Throughput(assessment.run, rank, assessment.traces).sentences(rank.facts),
                        std::back_inserter(sections.back().blocks));
    }
    if (!stats->metrics.empty()) sections.push_back({"metrics", metrics_blocks(*stats)});
    if (!stats->ranges.empty()) sections.push_back({"ranges", {ranges_table(view)}});
    if (Blocks phases = device_phases_blocks(*stats, rank.facts); !phases.empty())
      sections.push_back({std::string("phases on the ") + stats->device_name(), std::move(phases)});
  } else {
    sections.push_back({"steps", {"This rank reported no step."}});
  }
  if (stage == Stage::fit) {
    add_slowest_steps(sections, slowest_of(assessment.diagnosis, number));
    add_hot_spots(sections, analysis::hot_spots(assessment.stacks, assessment.run.samples, number),
                  rank.trains_on_gpu());
    add_memory(sections, assessment.run, number);
    if (rank.device.readings > 0 || !rank.device.problem.empty())
      sections.push_back({"GPU", device_blocks(rank.device)});
    add_windows(sections, assessment, number);
  }
  sections.push_back({"warnings", {rank_warnings(assessment.run, number)}});
  for (Section& section : sections) section.rank = std::to_string(number);
  return sections;
}

}  // namespace

std::string rank_report(const Assessment& assessment, int rank, Stage stage) {
  const stats::Run& run = assessment.run;
  std::string stage_name(name_of(stage));
  for (char& letter : stage_name) letter = static_cast<char>(std::toupper(letter));
  Document document{
      .banner = stage_name + " Profiler Report",
      .origin = {fmt::format("Run {}, rank {} on {}: {}", run.header.run_id, rank,
                             run.ranks.at(rank).host, sys::shell_words(run.header.command))},
      .lead = lead_blocks(assessment),
      .sections = rank_sections(assessment, rank, stage)};
  if (!run.is_complete()) {
    document.origin.emplace_back(
        run.ranks.at(rank).has_whole_journal
            ? "The run is incomplete, though this rank's own journal is whole."
            : partial_journal_notice);
  }
  return to_text(document);
}

}  // namespace profrun::report
