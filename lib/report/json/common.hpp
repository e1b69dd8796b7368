#pragma once

#include <optional>
#include <string>

#include <nlohmann/json.hpp>

#include "analysis/findings/finding.hpp"
#include "analysis/trace/matched_collectives.hpp"
#include "report/reports.hpp"
#include "store/failure.hpp"

/// What the JSON outputs have in common.
namespace profrun::report {

using Json = nlohmann::ordered_json;

inline constexpr int json_format = 1;

template <typename Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json list_json(const auto& items, const auto& item_json) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(item_json(item));
  return list;
}

/// Milliseconds, rounded to the nanosecond, which spares readers the noise of binary fractions.
double in_ms(std::chrono::duration<double> time);
/// A share as a percentage with two decimals.
double in_percent(double share);
/// Seconds, rounded to the microsecond.
double in_seconds(double seconds);

Json places_json(const analysis::Places& places);
/// Null without a failure.
Json failure_json(const std::optional<store::Failure>& failure);
Json findings_json(const analysis::Findings& findings);

/// Null without device work.
Json gpu_json(const std::optional<analysis::GpuBreakdown>& gpu);
Json errors_json(const std::vector<UnreadableFile>& errors);
Json collectives_json(const std::vector<analysis::CollectiveRow>& rows);

/// Indented, with a final newline; bytes that are not UTF-8 become U+FFFD.
std::string json_text(const Json& json);

}  // namespace profrun::report
