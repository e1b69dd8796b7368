#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/failure/flight_record.hpp"

namespace profrun::analysis {

/// Ranks that are in the same operation, and the peers that have not issued it.
struct RecordedWait {
  std::vector<int> waiters;
  std::vector<int> awaited;
  GroupId group;
  std::string operation;
};

/// What the flight recorder says of one rank.
struct RecordedState {
  bool is_recorded = false;
  bool is_pending = false;
  bool is_root = false;

  [[nodiscard]] bool is_blocked() const { return is_pending && !is_root; }
  bool operator==(const RecordedState&) const = default;
};

/// Who waits for whom in a hung job. If rank 0 is in an all-reduce that rank 1 has not issued, and
/// rank 1 in one that rank 2 has not, then 0 and 1 are blocked, and 2 is the root.
struct WaitGraph {
  std::set<int> recorded;  ///< The ranks that gave a flight record.
  std::set<int> pending;   ///< The recorded ranks with an operation that has not finished.
  /// Ranks that are awaited and wait for nobody, or else those that stand out in a deadlock. A rank
  /// without a record is one only if no recorded rank is.
  std::set<int> roots;
  std::vector<RecordedWait> waits;

  [[nodiscard]] RecordedState state_of(int rank) const {
    return {recorded.contains(rank), pending.contains(rank), roots.contains(rank)};
  }
};

/// Takes the records by rank. Ranks on other nodes, and those that gave no record, are absent.
WaitGraph wait_graph(const std::map<int, FlightRecord>& records);

}  // namespace profrun::analysis
