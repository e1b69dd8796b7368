#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "launch/flight_record.hpp"

namespace profrun::launch {

/// Ranks that are in the same operation, and those of its peers that have not come to it.
struct Wait {
  std::vector<int> waiters;
  std::vector<int> awaited;
  GroupId group;
  std::string operation;
};

/// Who waits for whom in a hung job. If rank 0 is in an all-reduce that rank 1 has not issued, and
/// rank 1 in one that rank 2 has not, then 0 and 1 are blocked, and 2 is the root.
struct WaitGraph {
  std::set<int> recorded;  ///< The ranks whose flight records it rests on.
  std::set<int> pending;   ///< Those of them with an operation that has not finished.
  /// Ranks that are awaited and wait for nobody, or else those that stand out in a deadlock. A rank
  /// without a record is one only if no recorded rank is.
  std::set<int> roots;
  std::vector<Wait> waits;

  [[nodiscard]] bool is_blocked(int rank) const {
    return pending.contains(rank) && !roots.contains(rank);
  }
};

/// By rank. Ranks on other nodes, and those that gave no record, are simply absent.
WaitGraph wait_graph(const std::map<int, FlightRecord>& records);

}  // namespace profrun::launch
