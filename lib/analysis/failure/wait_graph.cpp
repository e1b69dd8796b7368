#include "analysis/failure/wait_graph.hpp"

#include <algorithm>
#include <array>
#include <tuple>

namespace profrun::analysis {
namespace {

using Records = std::map<int, FlightRecord>;

/// Whether some ranks can finish the collective before the others have issued it.
bool is_rooted(const PendingOperation& collective) {
  constexpr std::array names = {"broadcast", "reduce", "gather", "scatter"};
  return std::ranges::count(names, collective.name) > 0;
}

bool has_joined(const GroupId& id, const GroupRecord& peer, const PendingOperation& collective) {
  const auto is_same_call = [&](const PendingOperation& own) {
    return own.is_collective && own.name == collective.name;
  };
  const bool has_passed = peer.last_collective >= collective.number;
  if (id.backend == "gloo") {
    // gloo's sequence numbers also count sends and receives, so those of two ranks need not agree.
    return std::ranges::any_of(peer.pending, is_same_call) ||
           (is_rooted(collective) && has_passed && peer.pending.empty());
  }
  return has_passed && std::ranges::none_of(peer.pending, [&](const PendingOperation& own) {
           return own.is_collective && own.number == collective.number && !is_same_call(own);
         });
}

bool has_issued(const Records& records, int peer, int rank, const GroupId& id,
                const PendingOperation& operation) {
  const auto record = records.find(peer);
  if (record == records.end() || !record->second.contains(id)) return false;
  const GroupRecord& group = record->second.at(id);
  if (operation.is_collective) return has_joined(id, group, operation);
  return std::ranges::any_of(group.pending, [&](const PendingOperation& own) {
    return own.peer == rank && own.name != operation.name;
  });
}

/// What one rank waits for.
struct WaitingRank {
  std::set<int> awaited;
  int64_t earlier_calls = INT64_MAX;  ///< The fewest among the operations that it waits in.
};

using WaitingRanks = std::map<int, WaitingRank>;

void add_wait(std::vector<RecordedWait>& waits, int rank, RecordedWait wait) {
  const auto key = [](const RecordedWait& each) {
    return std::tie(each.awaited, each.group, each.operation);
  };
  auto same = std::ranges::find(waits, key(wait), key);
  if (same == waits.end()) same = waits.insert(same, std::move(wait));
  same->waiters.push_back(rank);
}

void add_waits(const Records& records, int rank, const GroupId& id, WaitGraph& graph,
               WaitingRanks& waiters) {
  const GroupRecord& group = records.at(rank).at(id);
  if (!group.pending.empty()) graph.pending.insert(rank);
  std::set<std::pair<std::optional<int>, std::string>> kinds;
  for (const PendingOperation& operation : group.pending) {
    if (!operation.is_collective && !operation.peer) continue;
    // The host runs ahead, so later operations of the same kind say only how far the host got.
    const std::string kind = operation.is_collective ? "" : operation.name;
    if (!kinds.emplace(operation.peer, kind).second) continue;
    std::vector<int> absent = operation.peer ? std::vector{*operation.peer} : group.members;
    std::erase_if(absent, [&](int peer) {
      return peer == rank || has_issued(records, peer, rank, id, operation);
    });
    if (absent.empty()) continue;
    WaitingRank& waiter = waiters[rank];
    waiter.awaited.insert(absent.begin(), absent.end());
    waiter.earlier_calls = std::min(waiter.earlier_calls, operation.earlier_calls);
    // A rank without a record may have issued the operation, so it is not named.
    const auto is_unknown = [&](int peer) { return !records.contains(peer); };
    if (!std::ranges::all_of(absent, is_unknown)) {
      std::erase_if(absent, is_unknown);
      add_wait(graph.waits, rank, {{}, std::move(absent), id, operation.name});
    }
  }
}

bool waits_for_itself(const WaitingRanks& waiters, int rank) {
  std::set<int> reached;
  for (std::vector<int> next = {rank}; !next.empty();) {
    const auto waiter = waiters.find(next.back());
    next.pop_back();
    if (waiter == waiters.end()) continue;
    if (waiter->second.awaited.contains(rank)) return true;
    for (const int awaited : waiter->second.awaited) {
      if (reached.insert(awaited).second) next.push_back(awaited);
    }
  }
  return false;
}

/// In a deadlock, the ranks that have left the others' path: the most ranks wait for them, or else
/// they are in a call that they have made least often before. None if all are alike in both.
std::set<int> odd_ranks_of_deadlock(const WaitingRanks& waiters) {
  std::map<int, int64_t> waiting_for;
  for (const auto& [rank, waiter] : waiters) {
    for (const int awaited : waiter.awaited) ++waiting_for[awaited];
  }
  std::map<std::pair<int64_t, int64_t>, std::set<int>> by_oddness;
  for (const auto& [rank, waiter] : waiters) {
    if (waits_for_itself(waiters, rank)) {
      by_oddness[{-waiting_for[rank], waiter.earlier_calls}].insert(rank);
    }
  }
  return by_oddness.size() > 1 ? by_oddness.begin()->second : std::set<int>();
}

}  // namespace

WaitGraph wait_graph(const Records& records) {
  WaitGraph graph;
  WaitingRanks waiters;
  for (const auto& [rank, record] : records) {
    graph.recorded.insert(rank);
    for (const auto& [id, group] : record) add_waits(records, rank, id, graph, waiters);
  }
  std::set<int> unrecorded;
  for (const auto& [rank, waiter] : waiters) {
    for (const int awaited : waiter.awaited) {
      if (waiters.contains(awaited)) continue;
      (records.contains(awaited) ? graph.roots : unrecorded).insert(awaited);
    }
  }
  if (graph.roots.empty()) graph.roots = std::move(unrecorded);
  if (graph.roots.empty()) graph.roots = odd_ranks_of_deadlock(waiters);
  return graph;
}

}  // namespace profrun::analysis
