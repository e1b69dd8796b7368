#include "stats/facts.hpp"

#include <algorithm>

namespace profrun::stats {
namespace {

void take(const protocol::Metric& metric, std::string& fact) {
  if (const auto* text = std::get_if<std::string>(&metric.value)) fact = *text;
}

void take(const protocol::Metric& metric, Facts::Fact& fact) {
  const auto* value = std::get_if<double>(&metric.value);
  if (value == nullptr || !(*value >= 0 && *value < 1e17)) return;
  // The program may reset these.
  const bool keeps_greatest =
      metric.name == "anomaly_detection" || metric.name.starts_with("gpu_peak_");
  fact = keeps_greatest ? std::max(fact.value_or(0), *value) : *value;
}

}  // namespace

void Facts::add(const protocol::Facts& event) {
  for (const protocol::Metric& metric : event.metrics) {
    sys::for_each_field(*this, [&](std::string_view name, auto& fact) {
      if (name == metric.name) take(metric, fact);
    });
  }
}

}  // namespace profrun::stats
