#include <nlohmann/json.hpp>

#include "analysis/trace/trace_analysis.hpp"

template <>
struct nlohmann::adl_serializer<profrun::trace::Nanos> {
  static void to_json(json& to, profrun::trace::Nanos time) { to = time.count(); }
  static void from_json(const json& from, profrun::trace::Nanos& time) {
    time = profrun::trace::Nanos(from.get<int64_t>());
  }
};

namespace profrun::analysis {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OperatorRow, name, detail, calls, self_cpu, total_cpu,
                                   self_device, flops, host_bytes, device_bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(OperatorTables, by_name, by_shapes, by_source, has_flops)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuTotals, events, span, busy, compute, communication,
                                   exposed_communication)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DeviceTotals, device, totals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkRow, name, calls, total, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Gap, device, start, duration, host)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LaterSteps, steps, totals, gaps)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(GpuBreakdown, totals, devices, kernels, copies, steps, ranges,
                                   overhead, gaps, later)

std::string encode(const TraceAnalysis& analysis) {
  nlohmann::json json = {{"operators", analysis.operators}};
  if (analysis.rank) json["rank"] = *analysis.rank;
  if (analysis.gpu) json["gpu"] = *analysis.gpu;
  return json.dump();
}

TraceAnalysis decode_analysis(const std::string& bytes) {
  const auto json = nlohmann::json::parse(bytes);
  TraceAnalysis analysis{.operators = json.at("operators")};
  if (json.contains("rank")) analysis.rank = json["rank"].get<int>();
  if (json.contains("gpu")) analysis.gpu = json["gpu"].get<GpuBreakdown>();
  return analysis;
}

}  // namespace profrun::analysis
