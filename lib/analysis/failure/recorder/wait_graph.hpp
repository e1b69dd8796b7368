#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "analysis/failure/recorder/flight_record.hpp"

namespace profrun::analysis {

/// Ranks that are in the same operation, and the peers that have not issued it.
struct RecordedWait {
  std::vector<int> waiters;
  std::vector<int> awaited;     ///< Those with a record.
  std::vector<int> unrecorded;  ///< These may have issued it.
  GroupId group;
  std::string description;  ///< The group's.
  Operation operation;      ///< The first waiter's.
  bool is_oldest = true;    ///< Whether no waiter has an older operation pending.

  /// "ranks 0,1 wait for rank 2 in nccl:all_reduce of process group 0".
  [[nodiscard]] std::string text() const;
  /// "nccl:all_reduce of process group 0".
  [[nodiscard]] std::string operation_text() const;
};

/// What the flight recorder says of one rank.
struct RecordedState {
  bool is_recorded = false;
  bool is_pending = false;
  bool is_root = false;

  [[nodiscard]] bool is_blocked() const { return is_pending && !is_root; }
  bool operator==(const RecordedState&) const = default;
  PROFRUN_FIELDS(is_recorded, is_pending, is_root)
};

/// Who waits for whom in a hung job. If rank 0 is in an all-reduce that rank 1 has not issued, and
/// rank 1 in one that rank 2 has not, then 0 and 1 are blocked, and 2 is the root.
struct WaitGraph {
  std::set<int> recorded;  ///< The ranks whose record shows all that they have pending.
  std::set<int> pending;   ///< The ranks with an operation that has not finished.
  /// The ranks that hold the others up, or that stand out in a deadlock.
  std::set<int> roots;
  /// Roots whose GPU has not finished a collective that a peer's has, and that collective.
  std::map<int, RecordedWait> stalled_devices;
  /// The waits that block each other. Empty unless the job is in a deadlock.
  std::vector<RecordedWait> deadlock;
  std::vector<RecordedWait> waits;

  [[nodiscard]] RecordedState state_of(int rank) const {
    return {recorded.contains(rank), pending.contains(rank), roots.contains(rank)};
  }
};

/// What it means that a rank has no record.
enum class Absence {
  elsewhere,  ///< It may be on another node, so it is a root only if no recorded rank is.
  evidence,   ///< Every healthy rank would have left one.
};

WaitGraph wait_graph(const FlightRecords& records, Absence absence = Absence::elsewhere);

}  // namespace profrun::analysis
