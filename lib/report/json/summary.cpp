#include "report/failure_text.hpp"
#include "report/json/stage.hpp"
#include "report/reports.hpp"
#include "report/warnings.hpp"

namespace profrun::report {
namespace {

Json device_json(const stats::DeviceStats& device) {
  if (device.readings == 0) return nullptr;
  const bool has_power = device.watts.finite > 0;
  return {{"readings", device.readings},
          {"peak_memory_bytes", or_null(device.peak_memory)},
          {"total_memory_bytes", or_null(device.total_memory)},
          {"mean_power_w", has_power ? Json(device.watts.mean()) : Json()},
          {"max_power_w", has_power ? Json(device.watts.max) : Json()},
          {"throttled_readings", device.clock_readings > 0 ? Json(device.throttled) : Json()}};
}

Json memory_json(const stats::Rank& rank) {
  Json json = Json::object();
  const auto add = [&](const char* name, const auto& value) {
    if (value) json[name] = static_cast<int64_t>(*value);
  };
  add("peak_rss_bytes", rank.memory.peak_resident);
  add("workers_peak_bytes", rank.memory.peak_workers);
  add("peak_descriptors", rank.memory.peak_descriptors);
  add("gpu_peak_allocated_bytes", rank.facts.gpu_peak_allocated_bytes);
  add("gpu_peak_reserved_bytes", rank.facts.gpu_peak_reserved_bytes);
  return json;
}

Json time_json(const analysis::TimeAccount& time) {
  Json json = {{"wall", 0}};
  double wall = 0;
  for (size_t part = 0; const std::string_view name : protocol::names_of<stats::TimeUse>) {
    const double seconds = in_seconds(time.parts[part++]);
    json[std::string(name)] = seconds;
    wall += seconds;
  }
  // The sum of the rounded parts, where it differs from the clock only by that rounding.
  json["wall"] = in_seconds(std::abs(wall - time.wall) < 1e-5 ? wall : time.wall);
  return json;
}

Json window_json(const stats::Run& run, const stats::Window& window, const TraceOutcome& outcome) {
  Json json = {{"start", window.start()},
               {"end", window.end()},
               {"backend", name_of(window.update.backend)},
               {"reason", window.update.reason},
               {"partial", window.update.partial || window.is_open()},
               {"trace", outcome.exists ? Json(window.trace) : Json()},
               {"overhead_ms", in_ms(window.update.overhead)},
               {"dropped_records", window.update.dropped},
               {"notes", window_notes(run, window, outcome)},
               {"gpu", outcome.analysis ? gpu_json(outcome.analysis->gpu) : Json()}};
  if (const auto& duration = window.update.duration) {
    json["start_s"] = in_seconds(window.opened_at.count());
    json["duration_s"] = in_seconds(duration->count());
  }
  return json;
}

Json rank_json(const stats::Run& run, int number, const stats::Rank& rank, const Traces& traces) {
  Json stages = Json::object();
  for (const auto& [stage, stats] : rank.stages) {
    stages[std::string(name_of(stage))] =
        stage_json(StageView(run, stage, stats),
                   stage == protocol::Stage::fit ? Throughput(run, rank, traces) : Throughput());
  }
  Json windows = Json::array();
  for (const stats::Window& window : rank.windows) {
    // Scripts poll for a window and then open its trace, so a window is listed once it has one.
    if (!window.abandoned && window.trace.empty() && !run.ending) continue;
    windows.push_back(window_json(run, window, outcome_of(traces, window)));
  }
  return {{"rank", number},
          {"host", rank.host},
          {"rejected_lines", rank.rejected_lines()},
          {"dropped_events", rank.dropped_events},
          {"device", device_json(rank.device)},
          {"memory", memory_json(rank)},
          {"stages", std::move(stages)},
          {"windows", std::move(windows)}};
}

Json slowest_json(const std::vector<analysis::SlowStep>& steps) {
  Json list = Json::array();
  for (const auto& [rank, step, range] : steps) {
    Json phases = Json::object();
    for (size_t i = 0; i < step.phases.size(); ++i) {
      if (step.phases[i] > 0)
        phases[std::string(protocol::names_of<protocol::Phase>[i])] =
            in_ms(Seconds(step.phases[i]));
    }
    list.push_back({{"step", step.step},
                    {"rank", rank},
                    {"time_ms", in_ms(step.time)},
                    {"phases_ms", std::move(phases)}});
    if (step.range_time > 0)
      list.back()["longest_range"] = {{"name", range},
                                      {"total_ms", in_ms(Seconds(step.range_time))}};
  }
  return list;
}

/// Fills the empty list at the end of `summary`. As a tree, all ranks would take thrice the memory.
void append_ranks(std::string& summary, const Assessment& assessment) {
  summary.erase(summary.rfind(']'));
  for (const auto& [number, rank] : assessment.run.ranks) {
    const std::string text = json_text(rank_json(assessment.run, number, rank, assessment.traces));
    if (summary.back() != '[') summary += ',';
    for (size_t at = 0, end = 0; at < text.size(); at = end + 1) {
      end = text.find('\n', at);
      summary.append("\n  ").append(text, at, end - at);
    }
  }
  summary += assessment.run.ranks.empty() ? "]\n}\n" : "\n ]\n}\n";
}

}  // namespace

std::string summary_json(const Assessment& assessment) {
  const stats::Run& run = assessment.run;
  std::vector<std::string> notes = warnings(assessment);
  for (const auto& [text, senders] : run.notes) notes.push_back(text);
  Json failure = failure_json(run.ending ? run.ending->failure : std::nullopt);
  if (!failure.is_null()) failure["hosts"] = failed_hosts(run);
  std::string summary =
      json_text({{"format", json_format},
                 {"run_id", run.header.run_id},
                 {"command", run.header.command},
                 {"exit_code", or_null(assessment.exit_code())},
                 {"complete", run.is_complete()},
                 {"failure", std::move(failure)},
                 {"failed_gates", assessment.failed_gates},
                 {"findings", findings_json(assessment.diagnosis.findings)},
                 {"time_s", time_json(assessment.diagnosis.time)},
                 {"hot_spots", places_json(assessment.diagnosis.hot_spots)},
                 {"collectives", collectives_json(assessment.diagnosis.collectives)},
                 {"slowest_steps", slowest_json(assessment.diagnosis.slowest)},
                 {"warnings", notes},
                 {"missing_ranks", run.missing_ranks()},
                 {"unknown_events", run.unknown_events},
                 {"ranks", Json::array()}});
  append_ranks(summary, assessment);
  return summary;
}

}  // namespace profrun::report
