#include "report/json/stage.hpp"

#include <cmath>

#include "report/numbers.hpp"

namespace profrun::report {
namespace {

Json number_json(double value) {
  return std::isfinite(value) ? Json(value) : Json(metric_text(value));
}

Json metric_json(const stats::MetricStats& metric) {
  const auto finite = [&](double value) { return metric.finite > 0 ? Json(value) : Json(); };
  const auto* last = std::get_if<double>(&metric.last);
  return {{"last", last != nullptr ? number_json(*last) : Json(std::get<std::string>(metric.last))},
          {"mean", finite(metric.mean())},
          {"min", finite(metric.min)},
          {"max", finite(metric.max)},
          {"non_finite", metric.non_finite}};
}

Json times_json(const stats::Distribution& times) {
  if (times.tally().count == 0) return nullptr;
  return {{"mean", in_ms(times.tally().mean())},
          {"p50", in_ms(times.percentile(50))},
          {"p95", in_ms(times.percentile(95))},
          {"p99", in_ms(times.percentile(99))},
          {"max", in_ms(times.max())}};
}

Json tally_json(const stats::Tally& tally) {
  return {{"steps", tally.count}, {"total_ms", in_ms(tally.total)}};
}

/// Adds a new key without ordered_json's linear search for it, since there may be thousands.
void append(Json& object, const std::string& key, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(key, std::move(value));
}

Json metrics_json(const stats::ByName<stats::MetricStats>& metrics) {
  Json json = Json::object();
  for (const auto& [name, metric] : metrics) append(json, name, metric_json(metric));
  return json;
}

void add_throughput(Json& json, const Throughput& throughput) {
  const auto add = [&](const char* name, const std::optional<double>& value) {
    if (value) json[name] = number_json(*value);
  };
  add("tokens_per_step", throughput.tokens_per_step);
  add("tokens_per_second", throughput.tokens_per_second);
  if (throughput.tokens_per_second)
    json["tokens_source"] = protocol::name_of(throughput.tokens_source);
  add("flops_per_step", throughput.flops_per_step);
  add("tflops_per_second", throughput.tflops_per_second);
  if (throughput.tflops_per_second)
    json["flops_source"] = protocol::name_of(throughput.flops_source);
  add("peak_tflops", throughput.peak_tflops);
  add("mfu_percent", throughput.mfu_percent);
}

}  // namespace

Json stage_json(const StageView& view, const Throughput& throughput) {
  const stats::StageStats& stats = view.stats;
  Json json = {{"steps", stats.steps},
               {"first_step", stats.first_step},
               {"last_step", stats.last_step},
               {"skipped_steps", stats.skipped},
               {"step_time_ms", times_json(view.times.typical())},
               {"host_step_time_ms", times_json(view.host_times().typical())},
               {"steady_state", tally_json(view.times.steady.tally())},
               {"first_steps", tally_json(view.times.first)},
               {"capturing_steps", tally_json(view.times.capturing)},
               {"total_ms", in_ms(view.times.total())}};
  if (stats.is_on_gpu()) {
    json["gpu_timed_steps"] = stats.device_timed_steps;
    json["gpu_steps_with_untimed_waits"] = stats.steps_with_untimed_waits;
  }
  if (stats.evaluation > Seconds{}) json["evaluation_ms"] = in_ms(stats.evaluation);
  if (const auto rest = view.unaccounted()) json["unaccounted_ms"] = in_ms(*rest);
  if (const auto rate = view.samples_per_second()) json["samples_per_second"] = number_json(*rate);
  if (const auto consumed = stats.consumed_samples()) {
    json["consumed_samples"] = *consumed;
  } else if (const stats::MetricStats* logged = stats.metrics.find("consumed_samples");
             logged != nullptr && logged->finite > 0 && logged->min >= 0 && logged->max < 1e18) {
    json["consumed_samples"] = static_cast<int64_t>(logged->max);
  }
  add_throughput(json, throughput);
  Json ranges = Json::object();
  for (const auto& [name, range] : stats.ranges) {
    append(ranges, name, {{"calls", range.calls}, {"total_ms", in_ms(range.total)}});
  }
  for (const auto& [name, tally] : stats.device_phases) {
    if (stats.device_is_cpu) break;
    json["gpu_phases"][name] = {{"calls", tally.count}, {"total_ms", in_ms(tally.total)}};
  }
  json["ranges"] = std::move(ranges);
  json["metrics"] = metrics_json(stats.metrics);
  if (view.stage != protocol::Stage::fit) return json;
  for (const stats::Lap& lap : view.laps()) {
    json["laps"].push_back({{"steps", lap.steps},
                            {"step_time_ms", times_json(lap.times)},
                            {"metrics", metrics_json(lap.metrics)}});
    if (lap.is_side_trial) json["laps"].back()["on_another_thread"] = true;
  }
  return json;
}

}  // namespace profrun::report
