#include "stats/facts.hpp"

#include <algorithm>

namespace profrun::stats {
namespace {

struct Row {
  std::string_view name;
  Facts::Fact Facts::* fact;
  bool keeps_greatest = false;  ///< The program may reset it.
};

constexpr std::array rows = {
    Row{"threads", &Facts::threads},
    Row{"cores", &Facts::cores},
    Row{"loader_workers", &Facts::loader_workers},
    Row{"persistent_workers", &Facts::persistent_workers},
    Row{"explicit_collections", &Facts::explicit_collections},
    Row{"anomaly_detection", &Facts::anomaly_detection, true},
    Row{"launch_blocking", &Facts::launch_blocking},
    Row{"distributed_debug", &Facts::distributed_debug},
    Row{"gpu_allocated_bytes", &Facts::gpu_allocated_bytes},
    Row{"gpu_peak_allocated_bytes", &Facts::gpu_peak_allocated_bytes, true},
    Row{"gpu_peak_reserved_bytes", &Facts::gpu_peak_reserved_bytes, true},
    Row{"collectives_per_second", &Facts::collectives_per_second},
    Row{"collective_bytes_per_second", &Facts::collective_bytes_per_second},
};

}  // namespace

void Facts::add(const protocol::Facts& event) {
  for (const protocol::Metric& metric : event.values) {
    const auto* row = std::ranges::find(rows, metric.name, &Row::name);
    const auto* value = std::get_if<double>(&metric.value);
    const bool is_plausible = value != nullptr && *value >= 0 && *value < 1e17;
    if (row == rows.end() || !is_plausible) continue;
    Fact& fact = this->*row->fact;
    fact = row->keeps_greatest ? std::max(fact.value_or(0), *value) : *value;
  }
}

}  // namespace profrun::stats
