#include "analysis/failure/recorder/wait_cause.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/to_vector.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

using store::FailureKind;

constexpr size_t max_sides = 3;
constexpr size_t max_waits_shown = 6;

int world_size_of(const FlightRecords& records) {
  int highest = records.empty() ? -1 : records.rbegin()->first;
  std::set<Members> seen;
  for (const auto& [rank, record] : records) {
    for (const auto& [id, group] : record) {
      if (group.members && seen.insert(group.members).second)
        highest = std::max(highest, std::ranges::max(*group.members));
    }
  }
  return highest + 1;
}

/// The waits for a root come last, next to the conclusion.
std::vector<std::string> lines_of_waits(const WaitGraph& graph) {
  auto waits = to_vector(graph.waits, [](const RecordedWait& wait) { return &wait; });
  const auto is_root = [&](int rank) { return graph.roots.contains(rank); };
  std::ranges::stable_sort(waits, {}, [&](const RecordedWait* wait) {
    return std::tuple(
        std::ranges::any_of(wait->awaited.empty() ? wait->unrecorded : wait->awaited, is_root),
        wait->is_oldest, wait->waiters.size());
  });
  std::vector<std::string> lines;
  const size_t left_out = waits.size() - std::min(waits.size(), max_waits_shown);
  if (left_out > 0)
    lines.push_back(fmt::format("of {} waits, these are the nearest to the cause:", waits.size()));
  for (const RecordedWait* wait : waits | std::views::drop(left_out)) lines.push_back(wait->text());
  return lines;
}

void explain_absent_ranks(const WaitGraph& graph, const FlightRecords& records,
                          store::Cause& cause) {
  std::vector<int> absent;
  std::vector<int> without_dump;
  for (const int rank : graph.roots) {
    if (!graph.stalled_devices.contains(rank))
      (records.contains(rank) ? absent : without_dump).push_back(rank);
  }
  if (!absent.empty()) {
    cause.explanation.push_back(
        fmt::format("The host of {} never issued what the others wait in: it was stuck or slow, or "
                    "had left the "
                    "loop. The dumps cannot say where; the stacks that --hang-timeout takes can.",
                    ranks_text(absent)));
  }
  if (!without_dump.empty()) {
    cause.explanation.push_back(fmt::format(
        "There is no dump of {}, and all others had arrived: the process had died or could not "
        "write, unless its file was only left out.",
        ranks_text(without_dump)));
    if (without_dump.size() == graph.roots.size()) cause.kind = FailureKind::unknown;
  }
}

}  // namespace

void explain_deadlock(const WaitGraph& graph, const std::map<int, Stack>& stacks,
                      store::Cause& cause) {
  std::vector<RecordedWait> sides = graph.deadlock;
  std::ranges::stable_sort(sides, {}, [&](const RecordedWait& side) {
    return !graph.roots.contains(side.waiters.front());
  });
  for (const RecordedWait& side : sides | std::views::take(max_sides)) {
    std::optional<store::FailurePlace> place = side.operation.place;
    if (const auto stack = stacks.find(side.waiters.front());
        !place && stack != stacks.end() && !stack->second.empty()) {
      place = place_of(stack->second);
    }
    const std::string& inputs = side.operation.inputs;
    cause.explanation.push_back(fmt::format("{} called {}{}{}", ranks_text(side.waiters),
                                            side.operation_text(),
                                            inputs.empty() ? "" : " on " + inputs,
                                            place ? ", at " + short_place_text(place->frame) : ""));
    if (place) cause.where.push_back(*place);
  }
}

void explain_stalled_devices(const WaitGraph& graph, store::Cause& cause) {
  if (graph.stalled_devices.empty()) return;
  const auto ranks = to_vector(graph.stalled_devices, [](const auto& each) { return each.first; });
  const RecordedWait& first = graph.stalled_devices.begin()->second;
  cause.explanation.push_back(fmt::format(
      "The GPU of {} stopped reporting progress: on rank {}, {} never finished, though it did on a "
      "peer. A CUDA error, a lost GPU or a broken link does that: see those ranks' output and "
      "dmesg.",
      ranks_text(ranks), ranks.front(), first.operation_text()));
  if (first.operation.place) cause.where.push_back(*first.operation.place);
  cause.retry_could_help = true;
}

std::optional<store::Failure> failure_in_dumps(FlightRecords records) {
  guess_members(records, world_size_of(records));
  WaitGraph graph = wait_graph(records, Absence::evidence);
  if (graph.pending.empty()) {
    reopen_collectives_of_leaders(records);
    graph = wait_graph(records, Absence::evidence);
  }
  if (graph.pending.empty()) return std::nullopt;

  const std::vector<int> roots(graph.roots.begin(), graph.roots.end());
  store::Failure failure{.rank = roots.empty() ? *graph.pending.begin() : roots.front(),
                         .reason = store::FailureReason::hang,
                         .waits = lines_of_waits(graph),
                         .cause = {.ranks = roots}};
  store::Cause& cause = failure.cause;
  if (!graph.deadlock.empty()) {
    failure.conclusion = "the ranks called different collectives, and wait for each other";
    cause.kind = FailureKind::out_of_step;
    cause.retry_could_help = false;
    explain_deadlock(graph, {}, cause);
    cause.explanation.emplace_back(
        "Every rank must make the same calls in the same order, on inputs of the same size.");
  } else if (roots.empty()) {
    failure.conclusion = "every rank has issued the pending operations, and none stands out";
    cause.explanation.emplace_back(
        "The job was still running, or a GPU or the network held it up. Look for Xid errors in "
        "dmesg, and run with NCCL_DEBUG=WARN.");
  } else {
    failure.conclusion =
        fmt::format("{} {} the job up", ranks_text(roots), roots.size() == 1 ? "holds" : "hold");
    cause.kind = FailureKind::stuck;
    explain_stalled_devices(graph, cause);
    explain_absent_ranks(graph, records, cause);
  }
  return failure;
}

}  // namespace profrun::analysis
