#include "analysis/failure/flight_record.hpp"

#include <algorithm>
#include <sstream>

#include <nlohmann/json.hpp>

#include "protocol/rank_set.hpp"

namespace profrun::analysis {
namespace {

using Json = nlohmann::json;

/// The global rank of the peer in "send 0->3" or "recv 0<-3", whose numbers count within the group.
std::optional<int> peer_in(const std::string& title, const std::vector<int>& members) {
  const size_t arrow = title.find_last_of("->");
  if (arrow == std::string::npos) return std::nullopt;
  const auto index = protocol::parse_whole(title.substr(arrow + 1));
  if (!index || *index >= std::ssize(members)) return std::nullopt;
  return members[static_cast<size_t>(*index)];
}

using GroupMembers = std::map<std::string, std::vector<int>>;
/// By group, and by the operation's name and size.
using FinishedCalls = std::map<std::pair<GroupId, std::string>, int64_t>;

/// Takes the entries in the order in which the rank issued them.
void add_entry(const Json& entry, const GroupMembers& members, FinishedCalls& calls,
               FlightRecord& record) {
  // As in "nccl:all_reduce" or "nccl:send 0->3".
  const std::string title = entry.at("profiling_name");
  const size_t colon = title.find(':');
  const GroupId id{title.substr(0, colon), entry.at("process_group").at(0)};
  // A group that has been destroyed holds nobody up.
  if (!members.contains(id.name)) return;
  GroupRecord& group = record[id];
  if (group.members.empty()) group.members = members.at(id.name);

  PendingOperation operation{.name = title.substr(colon + 1, title.find(' ') - colon - 1),
                             .number = entry.at("collective_seq_id"),
                             .is_collective = !entry.value("is_p2p", false)};
  if (operation.is_collective) {
    group.last_collective = std::max(group.last_collective, operation.number);
  } else {
    operation.peer = peer_in(title, group.members);
  }
  int64_t& finished = calls[{id, title + entry.value("input_sizes", Json()).dump()}];
  // gloo has no events to ask, so its operations are retired without ever being "completed".
  if (entry.at("state") != "completed" && !entry.value("retired", false)) {
    operation.earlier_calls = finished;
    group.pending.push_back(std::move(operation));
    return;
  }
  ++finished;
  // The parts of a batch never finish in the record: only the entry that follows them does.
  if (operation.name == "coalesced") group.pending.clear();
}

}  // namespace

std::optional<FlightRecord> parse_flight_record(std::string_view text) {
  std::istringstream lines{std::string(text)};
  std::string line;
  if (!std::getline(lines, line)) return std::nullopt;
  try {
    const auto members = Json::parse(line).get<GroupMembers>();
    FinishedCalls calls;
    FlightRecord record;
    while (std::getline(lines, line)) {
      const Json dump = Json::parse(line);
      if (!dump.contains("entries")) continue;
      for (const Json& entry : dump["entries"]) add_entry(entry, members, calls, record);
    }
    return record.empty() ? std::nullopt : std::optional(std::move(record));
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

}  // namespace profrun::analysis
