#include "report/json/common.hpp"

#include <cmath>

#include "report/failure_text.hpp"

namespace profrun::report {
namespace {

double microseconds(trace::Nanos time) { return static_cast<double>(time.count()) / 1e3; }

Json totals_json(const analysis::GpuTotals& totals) {
  return {{"events", totals.events},
          {"span_us", microseconds(totals.span)},
          {"busy_us", microseconds(totals.busy)},
          {"idle_us", microseconds(totals.idle())},
          {"compute_us", microseconds(totals.compute)},
          {"communication_us", microseconds(totals.communication)},
          {"exposed_communication_us", microseconds(totals.exposed_communication)}};
}

Json rows_json(const std::vector<analysis::WorkRow>& rows, bool with_bytes = false) {
  Json list = Json::array();
  for (const analysis::WorkRow& row : rows) {
    list.push_back(
        {{"name", row.name}, {"calls", row.calls}, {"total_us", microseconds(row.total)}});
    if (with_bytes) list.back()["bytes"] = row.bytes >= 0 ? Json(row.bytes) : Json();
  }
  return list;
}

Json frame_json(const sampler::Frame& frame) {
  return {{"file", frame.file}, {"line", frame.line}, {"function", frame.function}};
}

Json evidence_json(const std::vector<analysis::Figure>& figures) {
  Json evidence = Json::object();
  for (const analysis::Figure& figure : figures) {
    Json& value = evidence[std::string(figure.name)];
    std::visit([&](const auto& each) { value = each; }, figure.value);
    if (value.is_number_float()) value = std::round(value.get<double>() * 1e6) / 1e6;
  }
  return evidence;
}

}  // namespace

double in_ms(std::chrono::duration<double> time) { return std::round(time.count() * 1e9) / 1e6; }

double in_percent(double share) { return std::round(share * 1e4) / 100; }

double in_seconds(double seconds) { return std::round(seconds * 1e6) / 1e6; }

Json places_json(const analysis::Places& places) {
  Json list = Json::array();
  for (const analysis::Place& place : places) {
    Json json = frame_json(place.frame);
    json["share_percent"] = in_percent(place.share);
    if (!place.text.empty()) json["text"] = place.text;
    if (place.cell > 0) json["cell"] = or_null(place.cell);
    if (place.inside) json["inside"] = frame_json(*place.inside);
    json["callers"] = list_json(place.callers, frame_json);
    list.push_back(std::move(json));
  }
  return list;
}

Json failure_json(const std::optional<store::Failure>& failure) {
  if (!failure) return nullptr;
  const store::Cause& cause = failure->cause;
  Json where = Json::array();
  for (const store::FailurePlace& place : cause.where) {
    Json& json = where.emplace_back(frame_json(place.frame));
    if (!place.source.empty()) json["text"] = place.source;
    json["callers"] = list_json(place.callers, frame_json);
  }
  return {{"rank", failure->rank},
          {"reason", protocol::name_of(failure->reason)},
          {"message", message_of(*failure)},
          {"details", details_of(*failure)},
          {"kind", protocol::name_of(cause.kind)},
          {"ranks", cause.ranks},
          {"where", std::move(where)},
          {"retry_could_help", or_null(cause.retry_could_help)},
          {"explanation", cause.explanation}};
}

Json findings_json(const analysis::Findings& findings) {
  Json list = Json::array();
  for (const analysis::Finding& finding : findings) {
    list.push_back({{"cause", name_of(finding.cause)},
                    {"ranks", finding.ranks},
                    {"hosts", finding.hosts},
                    {"cost_percent", in_percent(finding.cost)},
                    {"cost_s", in_seconds(finding.seconds)},
                    {"message", finding.message},
                    {"advice", finding.advice},
                    {"where", places_json(finding.where)},
                    {"evidence", evidence_json(finding.evidence)}});
  }
  return list;
}

Json gpu_json(const std::optional<analysis::GpuBreakdown>& gpu) {
  if (!gpu) return nullptr;
  Json json = totals_json(gpu->totals);
  for (const analysis::IdleCause cause : analysis::idle_causes)
    json["idle_by_cause_us"][std::string(name_of(cause))] = microseconds(gpu->idle.by_cause[cause]);
  json["idle_sources"] = Json::array();
  for (const analysis::IdleSource& source : gpu->idle.sources) {
    json["idle_sources"].push_back(
        {{"cause", name_of(cause_of(source.reason))},
         {"duration_us", microseconds(source.time)},
         {"host", source.activity.empty() ? Json() : Json(source.activity)},
         {"where", source.place.file.empty() ? Json() : frame_json(source.place)}});
  }
  json["kernels"] = rows_json(gpu->kernels);
  json["copies"] = rows_json(gpu->copies, true);
  json["steps"] = rows_json(gpu->steps);
  json["ranges"] = rows_json(gpu->ranges);
  json["overhead"] = rows_json(gpu->overhead);
  json["devices"] = Json::array();
  for (const analysis::DeviceTotals& each : gpu->devices) {
    json["devices"].push_back({{"device", each.device}});
    json["devices"].back().update(totals_json(each.totals));
  }
  json["gaps"] = Json::array();
  for (const analysis::Gap& gap : gpu->gaps) {
    json["gaps"].push_back({{"device", gap.device},
                            {"start_us", microseconds(gap.start)},
                            {"duration_us", microseconds(gap.duration)},
                            {"host", gap.host.empty() ? Json() : Json(gap.host)}});
  }
  return json;
}

Json collectives_json(const std::vector<analysis::CollectiveRow>& rows) {
  Json list = Json::array();
  for (const analysis::CollectiveRow& row : rows) {
    const std::optional<double> bandwidth = row.bus_bandwidth();
    list.push_back(
        {{"kind", row.kind},
         {"group", row.group.empty() ? Json() : Json(row.group)},
         {"group_size", row.group_size > 0 ? Json(row.group_size) : Json()},
         {"traces", row.traces},
         {"calls", row.calls},
         {"bytes", or_null(row.bytes)},
         {"transfer_us", microseconds(row.transfer)},
         {"lateness_us", row.lateness ? Json(microseconds(*row.lateness)) : Json()},
         {"latest", row.latest.empty() ? Json() : Json(row.latest)},
         {"bus_gb_per_second", bandwidth ? Json(std::round(*bandwidth / 1e6) / 1e3) : Json()}});
  }
  return list;
}

Json errors_json(const std::vector<UnreadableFile>& errors) {
  Json list = Json::array();
  for (const UnreadableFile& error : errors)
    list.push_back({{"file", error.path}, {"cause", error.cause}});
  return list;
}

std::string json_text(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace profrun::report
