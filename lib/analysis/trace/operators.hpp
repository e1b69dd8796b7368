#pragma once

#include <string>
#include <vector>

#include "analysis/trace/nesting.hpp"
#include "sys/fields.hpp"

namespace profrun::analysis {

using trace::Nanos;

struct OperatorRow {
  std::string name;
  std::string detail;  ///< The input shapes or the Python function, in tables that have them.
  int64_t calls = 0;
  Nanos self_cpu{};  ///< Without the operators that it calls.
  Nanos total_cpu{};
  Nanos self_device{};  ///< Without the work that the operators which it calls launch.
  double flops = 0;
  int64_t host_bytes = 0;  ///< Allocations only: releases are not subtracted.
  int64_t device_bytes = 0;
  PROFRUN_FIELDS(name, detail, calls, self_cpu, total_cpu, self_device, flops, host_bytes,
                 device_bytes)
};

/// Each table is sorted by self CPU time, and is empty if the trace lacks what it needs.
struct OperatorTables {
  std::vector<OperatorRow> by_name;
  std::vector<OperatorRow> by_shapes;
  std::vector<OperatorRow> by_source;
  bool has_flops = false;
  /// Of all matrix products, convolutions and attention. Zero if the trace has no shapes.
  double model_flops = 0;
  PROFRUN_FIELDS(by_name, by_shapes, by_source, has_flops, model_flops)
};

OperatorTables operator_tables(const trace::Trace& trace, const Launches& launches);

}  // namespace profrun::analysis
