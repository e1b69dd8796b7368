#pragma once

#include "analysis/trace/gpu_capture.hpp"

/// Finds each collective in the traces of all its ranks. The rank that spends least time in it came
/// last, and that time is the transfer. The others' excess is lateness.
namespace profrun::analysis {

/// The sums over the collectives of one kind in one process group.
struct CollectiveRow {
  std::string group;
  std::string kind;
  int64_t group_size = 0;  ///< Zero if unknown.
  int64_t traces = 0;      ///< How many of its ranks were compared.
  int64_t calls = 0;
  std::optional<int64_t> bytes;
  /// With a rank's trace missing, this may hold waiting for that rank.
  Nanos transfer{};
  std::optional<Nanos> lateness;  ///< The mean of the ranks; none if there is only one trace.
  std::string latest;             ///< Who caused most of the lateness, by GpuCapture::name().

  /// In bytes a second, as NCCL's tests define it: the rate that the links must have carried.
  [[nodiscard]] std::optional<double> bus_bandwidth() const;
};

/// How one capture fared in the collectives that were found on other ranks too.
struct CaptureWaits {
  int64_t matched = 0;
  Nanos exposed_lateness{};
  Nanos skew{};  ///< The part of that which comes of its trace's earlier start.
};

struct MatchedCollectives {
  explicit MatchedCollectives(const std::vector<GpuCapture>& captures);

  std::vector<CollectiveRow> rows;  ///< The longest first.
  std::vector<CaptureWaits> waits;  ///< One for each capture.
};

}  // namespace profrun::analysis
