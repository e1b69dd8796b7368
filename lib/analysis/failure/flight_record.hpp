#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace profrun::analysis {

/// A collective, a send or a receive that a rank has issued, and that has not finished.
struct PendingOperation {
  std::string name;    ///< Such as "all_reduce" or "recv".
  int64_t number = 0;  ///< The sequence number of a collective.
  bool is_collective = true;
  std::optional<int> peer;    ///< The global rank at the other end of a send or a receive.
  int64_t earlier_calls = 0;  ///< Finished operations of the same name and size.
};

/// One backend's part of a process group, as one rank sees it.
struct GroupRecord {
  std::vector<int> members;
  int64_t last_collective = 0;            ///< The highest sequence number that the rank has issued.
  std::vector<PendingOperation> pending;  ///< The oldest first.
};

struct GroupId {
  std::string backend;  ///< "nccl" or "gloo".
  std::string name;     ///< The same on all ranks, which the dump's `pg_id` is not.
  auto operator<=>(const GroupId&) const = default;
};

/// What torch's flight recorder holds of one rank.
using FlightRecord = std::map<GroupId, GroupRecord>;

/// Reads what profrun/_flight_recorder.py writes: a line of JSON with each group's members by name,
/// and then a line for each of torch's dumps. None if it has no operation, or is damaged.
std::optional<FlightRecord> parse_flight_record(std::string_view text);

}  // namespace profrun::analysis
