#include "report/json/common.hpp"

#include <cmath>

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

}  // namespace

double in_ms(std::chrono::duration<double> time) { return std::round(time.count() * 1e9) / 1e6; }

double in_percent(double share) { return std::round(share * 1e4) / 100; }

Json findings_json(const analysis::Findings& findings) {
  Json list = Json::array();
  for (const analysis::Finding& finding : findings) {
    list.push_back({{"cause", name_of(finding.cause)},
                    {"ranks", finding.ranks},
                    {"cost_percent", in_percent(finding.cost)},
                    {"message", finding.message},
                    {"advice", finding.advice}});
  }
  return list;
}

Json gpu_json(const std::optional<analysis::GpuBreakdown>& gpu) {
  if (!gpu) return nullptr;
  Json json = totals_json(gpu->totals);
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

std::string json_text(const Json& json) {
  return json.dump(1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace profrun::report
