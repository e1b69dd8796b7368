#include "report/summary_json.hpp"

#include <cmath>

#include "report/json.hpp"
#include "report/numbers.hpp"
#include "report/stage_view.hpp"
#include "report/verdict.hpp"

namespace profrun::report {
namespace {

/// To the nanosecond, which spares readers the noise of binary fractions.
double in_ms(Seconds time) { return std::round(time.count() * 1e9) / 1e6; }

Json number_json(double value) {
  return std::isfinite(value) ? Json(value) : Json(metric_text(value));
}

Json metric_json(const run::MetricStats& metric) {
  const auto finite = [&](double value) { return metric.finite > 0 ? Json(value) : Json(); };
  const auto* last = std::get_if<double>(&metric.last);
  return {{"last", last != nullptr ? number_json(*last) : Json(std::get<std::string>(metric.last))},
          {"mean", finite(metric.mean())},
          {"min", finite(metric.min)},
          {"max", finite(metric.max)},
          {"non_finite", metric.non_finite}};
}

Json times_json(const run::Distribution& times) {
  return {{"mean", in_ms(times.tally().mean())},
          {"p50", in_ms(times.percentile(50))},
          {"p95", in_ms(times.percentile(95))},
          {"p99", in_ms(times.percentile(99))},
          {"max", in_ms(times.max())}};
}

Json tally_json(const run::Tally& tally) {
  return {{"steps", tally.count}, {"total_ms", in_ms(tally.total)}};
}

/// Appends without the search for an equal key, which ordered_json makes one by one.
void append(Json& object, const std::string& key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
}

Json stage_json(const StageView& view) {
  const run::StageStats& stats = view.stats;
  Json json = {{"steps", stats.steps},
               {"first_step", stats.first_step},
               {"last_step", stats.last_step},
               {"skipped_steps", stats.skipped},
               {"step_time_ms", view.is_timed() ? times_json(view.times.typical()) : Json()},
               {"steady_state", tally_json(view.times.steady.tally())},
               {"first_steps", tally_json(view.times.first)},
               {"capturing_steps", tally_json(view.times.capturing)},
               {"total_ms", in_ms(view.times.total())}};
  if (stats.evaluation > Seconds{}) json["evaluation_ms"] = in_ms(stats.evaluation);
  if (const auto rest = view.unaccounted()) json["unaccounted_ms"] = in_ms(*rest);
  if (const auto rate = view.samples_per_second()) json["samples_per_second"] = number_json(*rate);
  if (const auto consumed = stats.consumed_samples()) json["consumed_samples"] = *consumed;
  Json ranges = Json::object();
  for (const auto& [name, range] : stats.ranges) {
    append(ranges, name, {{"calls", range.calls}, {"total_ms", in_ms(range.total)}});
  }
  Json metrics = Json::object();
  for (const auto& [name, metric] : stats.metrics) append(metrics, name, metric_json(metric));
  for (const auto& [name, tally] : stats.device_phases) {
    json["gpu_phases"][name] = {{"calls", tally.count}, {"total_ms", in_ms(tally.total)}};
  }
  json["ranges"] = std::move(ranges);
  json["metrics"] = std::move(metrics);
  return json;
}

Json device_json(const run::DeviceStats& device) {
  if (device.readings == 0) return nullptr;
  const auto known = [](const auto& value) { return value ? Json(*value) : Json(); };
  const bool has_power = device.watts.finite > 0;
  return {{"readings", device.readings},
          {"peak_memory_bytes", known(device.peak_memory)},
          {"total_memory_bytes", known(device.total_memory)},
          {"mean_power_w", has_power ? Json(device.watts.mean()) : Json()},
          {"max_power_w", has_power ? Json(device.watts.max) : Json()},
          {"throttled_readings", device.clock_readings > 0 ? Json(device.throttled) : Json()}};
}

Json window_json(const run::Run& run, const run::Window& window, const TraceOutcome& outcome) {
  return {{"start", window.start()},
          {"end", window.end()},
          {"backend", name_of(window.update.backend)},
          {"reason", window.update.reason},
          {"partial", window.update.partial || window.is_open()},
          {"trace", outcome.exists ? Json(window.trace) : Json()},
          {"overhead_ms", in_ms(window.update.overhead)},
          {"dropped_records", window.update.dropped},
          {"notes", window_remarks(run, window, outcome)},
          {"gpu", outcome.analysis ? gpu_json(outcome.analysis->gpu) : Json()}};
}

Json rank_json(const run::Run& run, int number, const run::Rank& rank, const Traces& traces) {
  Json stages = Json::object();
  for (const auto& [stage, stats] : rank.stages) {
    stages[std::string(name_of(stage))] = stage_json(StageView(run, stage, stats));
  }
  Json windows = Json::array();
  for (const run::Window& window : rank.windows) {
    // A reader that waits for a window to appear expects its trace to be there.
    if (!window.abandoned && window.trace.empty() && !run.ending) continue;
    windows.push_back(window_json(run, window, outcome_of(traces, window)));
  }
  return {{"rank", number},
          {"host", rank.host},
          {"rejected_lines", rank.rejected_lines()},
          {"dropped_events", rank.dropped_events},
          {"device", device_json(rank.device)},
          {"stages", std::move(stages)},
          {"windows", std::move(windows)}};
}

Json failure_json(const run::Run& run) {
  if (!run.ending || !run.ending->failure) return nullptr;
  const run::Failure& failure = *run.ending->failure;
  return {{"rank", failure.rank},
          {"reason", failure.reason},
          {"message", failure.message},
          {"details", failure.details}};
}

}  // namespace

std::string summary_json(const run::Run& run, const Traces& traces) {
  Json ranks = Json::array();
  for (const auto& [number, rank] : run.ranks)
    ranks.push_back(rank_json(run, number, rank, traces));
  std::vector<std::string> notes = warnings(run, traces);
  for (const auto& [text, senders] : run.notes) notes.push_back(text);
  return json_text({{"format", json_format},
                    {"run_id", run.header.run_id},
                    {"command", run.header.command},
                    {"exit_code", run.ending ? Json(run.ending->exit_code) : Json()},
                    {"complete", run.is_complete()},
                    {"failure", failure_json(run)},
                    {"warnings", notes},
                    {"missing_ranks", run.missing_ranks()},
                    {"ranks", std::move(ranks)},
                    {"findings", Json::array()}});
}

}  // namespace profrun::report
