#include <fmt/format.h>

#include <algorithm>

#include "analysis/failure/hang_evidence.hpp"
#include "analysis/failure/out_of_step.hpp"
#include "analysis/failure/recorder/wait_cause.hpp"
#include "analysis/wording.hpp"

namespace profrun::analysis {
namespace {

using store::Cause;
using Kind = store::FailureKind;
using Groups = std::vector<RankGroup>;

constexpr size_t max_places = 3;
constexpr std::string_view c10d = "torch/distributed/distributed_c10d.py";

/// The distinct places of the groups that wait.
std::vector<store::FailurePlace> places_of_waiting(const Groups& groups) {
  std::vector<store::FailurePlace> places;
  for (const RankGroup& group : groups) {
    if (!group.waits() || group.stack.empty() || places.size() == max_places) continue;
    const store::FailurePlace place = place_of(group.stack);
    if (std::ranges::count(places, place.frame, &store::FailurePlace::frame) == 0)
      places.push_back(place);
  }
  return places;
}

Cause cause_of_condition(const Groups& groups, const HangEvidence& evidence) {
  const RankGroup& first = groups.front();
  if (!first.condition.has_exited()) {
    return {.kind = Kind::stuck,
            .ranks = first.ranks,
            .explanation = {"It " + first.condition.text() + "."}};
  }
  if (groups.size() > 1 && std::ranges::includes(evidence.finished, first.ranks))
    return cause_of_early_finish(first.ranks, places_of_waiting(groups), evidence.loaders);
  return {
      .ranks = first.ranks,
      .explanation = {"Its process has ended, and the job did not. Its last output may say why."}};
}

Cause cause_of_deadlock(const HangEvidence& evidence) {
  const std::set<int>& odd = evidence.graph.roots;
  Cause cause{
      .kind = Kind::out_of_step, .ranks = {odd.begin(), odd.end()}, .retry_could_help = false};
  explain_deadlock(evidence.graph, evidence.stacks, cause);
  cause.explanation.push_back(out_of_step_advice(cause.ranks, evidence.loaders));
  return cause;
}

/// The ranks are in different calls of torch.distributed, and the recorder shows no deadlock.
Cause cause_of_different_calls(const Groups& groups, const HangEvidence& evidence) {
  Cause cause{.kind = Kind::out_of_step, .retry_could_help = false};
  if (groups.front().sort_key() != groups[1].sort_key()) cause.ranks = groups.front().ranks;
  for (const RankGroup& group : groups) {
    if (group.stack.empty() || cause.where.size() == max_places) continue;
    const store::FailurePlace& place = cause.where.emplace_back(place_of(group.stack));
    cause.explanation.push_back(
        fmt::format("{} waited at {}", ranks_text(group.ranks), short_place_text(place.frame)));
  }
  cause.explanation.push_back(out_of_step_advice(cause.ranks, evidence.loaders));
  return cause;
}

Cause cause_of_common_wait(const Groups& groups, bool is_whole_job) {
  Cause cause{.where = places_of_waiting(groups)};
  if (has_frame(groups.front().stack, c10d, "init_process_group")) {
    cause.kind = Kind::stuck;
    cause.explanation = {
        "The ranks wait in the rendezvous for one that has not come. Check WORLD_SIZE, MASTER_ADDR "
        "and MASTER_PORT, and that every node has started."};
  } else if (is_whole_job) {
    cause.explanation = {
        "Every rank waits for the others, and none was found absent, so a GPU or the network may "
        "hold them. Look for Xid errors in dmesg, and run with NCCL_DEBUG=WARN."};
  } else {
    cause.explanation = {"Every rank of this node waits for others, so look at the other nodes."};
  }
  return cause;
}

Cause cause_of_stuck_ranks(const Groups& groups, const HangEvidence& evidence) {
  const RankGroup& first = groups.front();
  Cause cause{.kind = Kind::stuck};
  const bool has_roots = !evidence.graph.roots.empty() && first.state.is_root;
  for (const RankGroup& group : groups) {
    const bool is_alike = has_roots ? group.state.is_root : group.sort_key() == first.sort_key();
    if (is_alike) cause.ranks.insert(cause.ranks.end(), group.ranks.begin(), group.ranks.end());
  }
  const int rank = first.ranks.front();
  const auto helpers = evidence.helpers.find(rank);
  add_stuck_places(first.stack,
                   helpers != evidence.helpers.end() ? helpers->second : std::vector<Helper>(),
                   cause);
  explain_stalled_devices(evidence.graph, cause);
  if (const auto device = evidence.devices.find(rank); device != evidence.devices.end() &&
                                                       device->second == DeviceState::working &&
                                                       evidence.graph.stalled_devices.empty()) {
    cause.explanation.push_back(
        fmt::format("The GPU of rank {} has not finished its own work, and that line only waits "
                    "for it. A kernel may never end: "
                    "CUDA_LAUNCH_BLOCKING=1 shows which. If not, look for Xid errors in dmesg.",
                    rank));
  }
  return cause;
}

}  // namespace

Cause cause_of_hang(const Groups& groups, const HangEvidence& evidence, bool is_whole_job) {
  const RankGroup& first = groups.front();
  if (!evidence.graph.deadlock.empty()) return cause_of_deadlock(evidence);
  if (!first.condition.empty()) return cause_of_condition(groups, evidence);
  const bool others_wait = groups.size() > 1 && groups.back().waits();
  if (others_wait && has_frame(first.stack, c10d, "destroy_process_group"))
    return cause_of_early_finish(first.ranks, places_of_waiting({groups.begin() + 1, groups.end()}),
                                 evidence.loaders);
  // Beside a GPU, a rank stops wherever it next synchronizes, so its line proves nothing.
  const bool is_in_other_call =
      first.state.is_root
          ? !first.state.is_pending && !first.stack.empty() && first.stack.front().is_in(c10d)
          : is_whole_job && first.waits() && evidence.graph.pending.empty() &&
                places_of_waiting(groups).size() > 1;
  if (others_wait && is_in_other_call) return cause_of_different_calls(groups, evidence);
  return first.waits() ? cause_of_common_wait(groups, is_whole_job)
                       : cause_of_stuck_ranks(groups, evidence);
}

}  // namespace profrun::analysis
