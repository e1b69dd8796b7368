#include "report/rank_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "report/summary_tables.hpp"
#include "report/trace_sections.hpp"
#include "report/verdict.hpp"
#include "report/warnings.hpp"
#include "sys/text.hpp"

namespace profrun::report {
namespace {

using protocol::Backend;
using protocol::Stage;

std::string step_times_table(const StageView& view) {
  const stats::StepTimes::Split& times = view.times;
  const stats::Distribution& typical = times.typical();
  Table table({view.is_on_device() ? "Step time on the GPU (ms)" : "Step time (ms)", "Steps",
               "Mean", "p50", "p95", "p99", "Max"});
  const auto add_spread = [&](const char* name, const stats::Distribution& spread) {
    if (spread.tally().count == 0) return;
    table.add({name, std::to_string(spread.tally().count), milliseconds(spread.tally().mean()),
               milliseconds(spread.percentile(50)), milliseconds(spread.percentile(95)),
               milliseconds(spread.percentile(99)), milliseconds(spread.max())});
  };
  add_spread(view.is_steady() ? "steady state" : "all steps", typical);
  const auto add = [&](const char* name, const stats::Tally& tally) {
    if (tally.count > 0) table.add({name, std::to_string(tally.count), milliseconds(tally.mean())});
  };
  // A profiler can leave a job slower than it found it.
  if (const stats::Tally& steady = times.steady.tally(); times.later.count > 0) {
    add("  before any window",
        {steady.count - times.later.count, steady.total - times.later.total});
    add("  after a window", times.later);
  }
  add("first step", times.first);
  add("while a rank was capturing", times.capturing);
  if (view.is_on_device()) add_spread("on the host", view.host_times().typical());
  return table.text();
}

std::string steps_body(const StageView& view) {
  const stats::StageStats& stats = view.stats;
  std::string body = paragraph(fmt::format(
      "{}, from {} to {}{}{}.", sys::counted(stats.steps, "step"), stats.first_step,
      stats.last_step, view.is_timed() ? ", in " + duration_text(view.times.total()) : "",
      stats.skipped > 0 ? fmt::format("; {} skipped their update", stats.skipped) : ""));
  if (stats.untimed_steps > 0) {
    body += paragraph(fmt::format("The GPU's time is missing for {}, which no time here includes.",
                                  sys::counted(stats.untimed_steps, "step")));
  }
  if (!view.is_timed()) return body + "Their durations are not known.\n";
  body += step_times_table(view);
  if (!view.is_steady()) {
    body += paragraph(
        "No steady state remains without the first step and those of a capture, so "
        "the figures cover all steps.");
  }
  if (stats.evaluation > Seconds{}) {
    body +=
        fmt::format("Evaluation between steps took another {}.\n", duration_text(stats.evaluation));
  }
  if (const auto rate = view.samples_per_second()) {
    const auto consumed = stats.consumed_samples();
    body += fmt::format("Over all ranks: {:.2f} samples per second{}.\n", *rate,
                        consumed ? fmt::format(", {} consumed samples", *consumed) : "");
  }
  return body;
}

std::string metrics_body(const stats::StageStats& stats) {
  Table table({"Metric", "Last", "Mean", "Min", "Max", "Non-finite"});
  std::string texts;
  const auto number = [](double value) {
    return std::abs(value) < 1e12 ? metric_text(value) : fmt::format("{:.4g}", value);
  };
  for (const auto& [name, metric] : stats.metrics) {
    const auto* last = std::get_if<double>(&metric.last);
    if (last == nullptr) texts += paragraph(name + ": " + std::get<std::string>(metric.last), 2);
    if (metric.finite + metric.non_finite == 0) continue;
    const auto finite = [&](double value) { return metric.finite > 0 ? number(value) : "-"; };
    table.add({name, last != nullptr ? number(*last) : "-", finite(metric.mean()),
               finite(metric.min), finite(metric.max), std::to_string(metric.non_finite)});
  }
  return table.text() + texts;
}

std::string ranges_body(const StageView& view) {
  std::vector<std::pair<std::string, stats::RangeStats>> ranges(view.stats.ranges.begin(),
                                                                view.stats.ranges.end());
  std::ranges::stable_sort(ranges, std::greater(),
                           [](const auto& range) { return range.second.total; });
  const Seconds whole = view.host_times().total();
  Table table({"Range", "Calls", "Mean (ms)", "Total (ms)", "Share"});
  for (const auto& [name, range] : ranges) {
    table.add({name, std::to_string(range.calls),
               range.calls > 0 ? milliseconds(range.total / static_cast<double>(range.calls)) : "-",
               milliseconds(range.total), share_text(range.total, whole)});
  }
  if (const auto rest = view.unaccounted()) {
    table.add({"(in no phase)", "", "", milliseconds(*rest), share_text(*rest, whole)});
  }
  return table.text() + "These are host times, over all steps; the share is of the steps' time.\n";
}

std::string device_phases_body(const stats::StageStats& stats) {
  Table table({"Phase", "Calls", "Mean (ms)", "Total (ms)"});
  for (const auto& [name, tally] : stats.device_phases) {
    if (tally.count == 0) continue;
    table.add(
        {name, std::to_string(tally.count), milliseconds(tally.mean()), milliseconds(tally.total)});
  }
  std::string note =
      "These are times between CUDA events on the training stream, so data, gc and checkpoint are "
      "what the GPU waited for them.";
  if (stats.steps_with_untimed_waits > 0) {
    note += fmt::format(
        " On {} of the steps not all the waits for other ranks were timed, and the passes hold "
        "the others.",
        stats.steps_with_untimed_waits);
  }
  return table.text() + paragraph(note);
}

std::string device_body(const stats::DeviceStats& device) {
  if (device.readings == 0)
    return paragraph("Memory and power were not read: " + device.problem + ".");
  std::string body =
      sys::counted(device.readings, "reading") + " of the whole device, through NVML.\n";
  if (device.peak_memory && device.total_memory) {
    body += fmt::format("Memory: at most {} of {}.\n",
                        bytes_text(static_cast<double>(*device.peak_memory)),
                        bytes_text(static_cast<double>(*device.total_memory)));
  }
  if (device.watts.finite > 0) {
    body += fmt::format("Power: {:.0f} W on average, at most {:.0f} W.\n", device.watts.mean(),
                        device.watts.max);
  }
  for (const auto& [reason, count] : device.throttled) {
    body += fmt::format("Throttled ({}) in {} of {}.\n", reason, count,
                        sys::counted(device.clock_readings, "reading"));
  }
  if (!device.throttled.empty() && device.faults.empty())
    body += "A busy GPU reaches its default power cap by design.\n";
  return body + (device.clock_readings > 0 && device.throttled.empty() ? "Never throttled.\n" : "");
}

std::string window_body(const stats::Run& run, const stats::Window& window,
                        const TraceOutcome& outcome) {
  const protocol::WindowUpdate& update = window.update;
  const bool going = window.is_open() && !window.abandoned;
  std::string body = paragraph(fmt::format(
      "{} {} with the {} backend: {}.", going ? "Capturing, so far," : "Captured",
      steps_text(window.start(), window.end()), name_of(update.backend), update.reason));
  if (outcome.exists) body += "Trace: " + window.trace + "\n";
  if (update.overhead > Seconds{} && update.backend != Backend::host && !window.is_open()) {
    body += fmt::format("Opening and closing it held training up for {}.\n",
                        duration_text(update.overhead));
  }
  if (outcome.analysis && !outcome.analysis->gpu) {
    body += "The trace has no GPU work, so there are no device times.\n";
  }
  for (const std::string& remark : window_remarks(run, window, outcome)) {
    body += paragraph("Note: " + remark + ".", 2);
  }
  return body;
}

void add_windows(std::vector<Section>& sections, const stats::Run& run, int number,
                 const Traces& traces) {
  const stats::Rank& rank = run.ranks.at(number);
  if (rank.windows.empty()) {
    sections.push_back(
        {"window", paragraph("Nothing was captured: " + why_not_captured(run, number) + ".")});
  }
  for (const stats::Window& window : rank.windows) {
    const TraceOutcome& outcome = outcome_of(traces, window);
    sections.push_back({"window", window_body(run, window, outcome)});
    if (!outcome.analysis) continue;
    std::ranges::move(analysis_sections(*outcome.analysis), std::back_inserter(sections));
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

std::string problems_body(const stats::Run& run, int number) {
  const stats::Rank& rank = run.ranks.at(number);
  std::string body;
  for (const auto& [text, ranks] : run.notes) {
    if (ranks.contains(number)) body += paragraph("Note: " + text + ".", 2);
  }
  for (const auto& [kind, rejected] : rank.rejections) {
    body += paragraph(fmt::format("{} rejected: {}.{}", sys::counted(rejected.count, "line"), kind,
                                  rejected.first.empty() ? "" : " The first: " + rejected.first),
                      2);
  }
  if (rank.dropped_events > 0) {
    body += sys::counted(rank.dropped_events, "event") + " could not be delivered.\n";
  }
  return body;
}

}  // namespace

std::string rank_report(const Assessment& assessment, int rank, Stage stage) {
  const stats::Run& run = assessment.run;
  std::string text(name_of(stage));
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::toupper(c); });
  text += " Profiler Report\n" +
          paragraph(fmt::format("Run {}, rank {} on {}: {}", run.header.run_id, rank,
                                run.ranks.at(rank).host, sys::shell_words(run.header.command)),
                    2);
  if (!run.is_complete()) {
    text += run.ranks.at(rank).has_whole_journal
                ? "The run is incomplete, though this rank's own journal is whole.\n"
                : partial_journal_notice;
  }
  for (const std::string& line : closing_lines(assessment)) text += paragraph(line, 2);
  text += diagnosis_text(assessment.diagnosis);

  std::vector<Section> sections;
  if (const stats::StageStats* stats = run.ranks.at(rank).stage(stage)) {
    const StageView view(run, stage, *stats);
    sections.push_back({"steps", steps_body(view)});
    if (!stats->metrics.empty()) sections.push_back({"metrics", metrics_body(*stats)});
    if (!stats->ranges.empty()) sections.push_back({"ranges", ranges_body(view)});
    if (!stats->device_phases.empty())
      sections.push_back({"phases on the GPU", device_phases_body(*stats)});
  } else {
    sections.push_back({"steps", "This rank reported no step.\n"});
  }
  if (stage == Stage::fit) {
    if (const auto slowest = slowest_exhibit(slowest_of(assessment.diagnosis, rank)))
      sections.push_back(slowest->section());
    const stats::DeviceStats& device = run.ranks.at(rank).device;
    if (device.readings > 0 || !device.problem.empty())
      sections.push_back({"GPU", device_body(device)});
    add_windows(sections, run, rank, assessment.traces);
  }
  if (std::string body = problems_body(run, rank); !body.empty()) {
    sections.push_back({"warnings", std::move(body)});
  }
  for (const Section& section : sections) text += section_text(section, std::to_string(rank));
  return text;
}

}  // namespace profrun::report
