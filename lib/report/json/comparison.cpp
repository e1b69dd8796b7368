#include "report/json/common.hpp"
#include "report/reports.hpp"

namespace profrun::report {
namespace {

using analysis::Change;
using protocol::Seconds;

Json change_json(const std::optional<Change>& change) {
  if (!change) return nullptr;
  return {{"name", change->name},
          {"base_ms", in_ms(Seconds(change->base))},
          {"new_ms", in_ms(Seconds(change->fresh))},
          {"margin_ms", change->margin ? Json(in_ms(Seconds(*change->margin))) : Json()},
          {"change_percent",
           change->base > 0 ? Json(in_percent(change->growth() / change->base)) : Json()}};
}

Json wall_time_json(const std::vector<Change>& changes) {
  Json json = {{"base", Json::object()}, {"new", Json::object()}};
  for (const Change& change : changes) {
    json["base"][change.name] = in_seconds(change.base);
    json["new"][change.name] = in_seconds(change.fresh);
  }
  return json;
}

}  // namespace

std::string comparison_json(const analysis::Comparison& comparison) {
  Json changed = Json::array();
  for (const auto& [name, base, fresh] : comparison.changed)
    changed.push_back({{"name", name}, {"base", base}, {"new", fresh}});
  return json_text({{"format", json_format},
                    {"verdict", verdict_of(comparison)},
                    {"message", comparison.message},
                    {"notes", comparison.notes},
                    {"changed", std::move(changed)},
                    {"threshold_percent", in_percent(comparison.threshold)},
                    {"base_runs", comparison.base_runs},
                    {"new_runs", comparison.fresh_runs},
                    {"processor_slowdown_percent",
                     comparison.speed ? Json(in_percent(comparison.speed->change)) : Json()},
                    {"step_time",
                     {{"median", change_json(comparison.median)},
                      {"mean", change_json(comparison.mean)},
                      {"measured_median", change_json(comparison.measured)}}},
                    {"time_s", wall_time_json(comparison.wall_time)},
                    {"phases", list_json(comparison.phases, change_json)},
                    {"ranges", list_json(comparison.ranges, change_json)},
                    {"kernels", list_json(comparison.kernels, change_json)},
                    {"idle_causes", list_json(comparison.idle, change_json)},
                    {"communication", list_json(comparison.communication, change_json)},
                    {"operators", list_json(comparison.operators, change_json)}});
}

}  // namespace profrun::report
