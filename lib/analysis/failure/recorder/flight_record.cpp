#include "analysis/failure/recorder/flight_record.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <stdexcept>

#include "protocol/event.hpp"
#include "protocol/rank_set.hpp"

namespace profrun::analysis {
namespace {

using Value = PlainData::Value;
using Text = std::string_view;

constexpr size_t max_groups = 4096;
constexpr size_t max_pending_collectives = 8;
constexpr size_t max_pending = 64;
constexpr size_t max_member_text = size_t{16} << 20U;

Text name_in(Value value) { return value.text().substr(0, 200); }

/// The global rank of the peer in "send 0->3" or "recv 0<-3", whose numbers count within the group.
std::optional<int> peer_in(Text title, const Members& members) {
  const size_t arrow = title.find_last_of("->");
  if (arrow == Text::npos || !members) return std::nullopt;
  const auto index = protocol::parse_whole(title.substr(arrow + 1));
  if (!index || *index >= std::ssize(*members)) return std::nullopt;
  return (*members)[static_cast<size_t>(*index)];
}

/// The first input alone: an entry of a coalesced call has hundreds.
std::string inputs_of(Value entry) {
  const Value sizes = entry["input_sizes"].at(0);
  if (!sizes.is(PlainData::Type::list)) return "";
  std::string text = std::string(name_in(entry["input_dtypes"].at(0))) + "[";
  for (const Value size : sizes.items() | std::views::take(8))
    text += (text.ends_with('[') ? "" : ", ") + std::to_string(size.whole().value_or(0));
  return text + "]";
}

std::optional<store::FailurePlace> place_of(Value entry) {
  Stack stack;
  for (const Value frame : entry["frames"].items() | std::views::take(200)) {
    // With TORCH_FR_CPP_STACK, C++ frames lie between.
    const Text file = frame["filename"].text().substr(0, 500);
    if (!file.ends_with(".py") && !file.starts_with('<')) continue;
    stack.push_back({std::string(file), std::string(name_in(frame["name"])),
                     static_cast<int>(frame["line"].whole().value_or(0))});
  }
  return std::ranges::any_of(stack, is_users) ? std::optional(analysis::place_of(stack))
                                              : std::nullopt;
}

/// Takes one group's entries, in the order in which the rank issued them.
class GroupBuilder {
 public:
  GroupBuilder(GroupRecord& group, bool is_gloo) : group_(group), is_gloo_(is_gloo) {}

  /// `title` is as in "all_reduce" or "send 0->3".
  void add(Value entry, Text title, int64_t position) {
    Operation operation{.name = std::string(title.substr(0, title.find(' '))),
                        .number = entry["collective_seq_id"].whole().value_or(0),
                        .is_collective = !entry["is_p2p"].is_true(),
                        .inputs = inputs_of(entry),
                        .position = position};
    if (operation.is_collective) {
      group_.last_collective = std::max(group_.last_collective, operation.number);
    } else {
      operation.peer = peer_in(title, group_.members);
    }
    int64_t& finished = finished_calls_[{title, operation.inputs}];
    operation.earlier_calls = finished;
    // gloo has no events to ask, so its operations are retired without ever being "completed".
    // NCCL's are so only once they have timed out.
    if (entry["state"].text() == "completed" || (is_gloo_ && entry["retired"].is_true())) {
      ++finished;
      on_finished(operation);
    } else if (has_room_for(operation)) {
      pending_.emplace_back(operation, entry);
    }
    latest_.emplace(std::move(operation), entry);
  }

  void finish() {
    for (auto& [operation, entry] : pending_) {
      operation.place = place_of(entry);
      group_.pending.push_back(std::move(operation));
    }
    if (!latest_ || !latest_->first.is_collective) return;
    latest_->first.place = place_of(latest_->second);
    group_.latest = std::move(latest_->first);
  }

 private:
  /// NCCL runs a group's collectives in order. The parts of a batch never finish in the record:
  /// only the entry that follows them does.
  void on_finished(const Operation& operation) {
    if (operation.name == "coalesced") return pending_.clear();
    if (is_gloo_ || !operation.is_collective) return;
    std::erase_if(pending_, [](const auto& each) { return each.first.is_collective; });
  }

  /// The host runs ahead, so later operations of the same kind say only how far the host got.
  [[nodiscard]] bool has_room_for(const Operation& operation) const {
    const auto alike = std::ranges::count_if(pending_, [&](const auto& each) {
      const Operation& other = each.first;
      return other.is_collective == operation.is_collective && other.peer == operation.peer &&
             (operation.is_collective || other.name == operation.name);
    });
    const size_t room = operation.is_collective ? max_pending_collectives : 1;
    return static_cast<size_t>(alike) < room && pending_.size() < max_pending;
  }

  GroupRecord& group_;
  bool is_gloo_;
  std::map<std::pair<Text, std::string>, int64_t> finished_calls_;
  std::vector<std::pair<Operation, Value>> pending_;
  std::optional<std::pair<Operation, Value>> latest_;
};

/// `pg_status` goes by a number that counts the groups of one process. Where the names count the
/// job's groups, both are in the order of creation. Entries show some pairs, which must agree.
std::map<Text, int64_t> local_ids_of(Value dump, std::map<Text, int64_t> seen) {
  std::map<int64_t, Text> names;
  std::set<int64_t> ids;
  for (const auto& [name, config] : dump["pg_config"].pairs() | std::views::take(max_groups)) {
    const auto number = protocol::parse_whole(name.substr(0, 20));
    if (!number) return seen;
    names[*number] = name;
  }
  for (const auto& [id, status] : dump["pg_status"].pairs() | std::views::take(max_groups))
    ids.insert(protocol::parse_whole(id.substr(0, 20)).value_or(-1));
  if (ids.size() != names.size()) return seen;
  std::map<Text, int64_t> all;
  for (auto id = ids.begin(); const auto& [number, name] : names) all[name] = *id++;
  return std::ranges::includes(all, seen) ? all : seen;
}

std::map<int64_t, int64_t> settled_numbers_by_local_id(Value dump) {
  std::map<int64_t, int64_t> settled;
  for (const auto& [id, status] : dump["pg_status"].pairs() | std::views::take(max_groups)) {
    const auto last = status["last_enqueued_collective"].whole();
    if (last && last == status["last_completed_collective"].whole())
      settled[protocol::parse_whole(id.substr(0, 20)).value_or(-1)] = *last;
  }
  return settled;
}

GroupMembers configured_groups(Value dump, DumpReader& reader) {
  GroupMembers groups;
  size_t member_text = 0;
  for (const auto& [name, config] : dump["pg_config"].pairs() | std::views::take(max_groups)) {
    member_text += config["ranks"].text().size();
    if (member_text > max_member_text) throw std::runtime_error("its groups have too many ranks");
    groups.emplace(name.substr(0, 200), reader.members_in(config["ranks"].text()));
  }
  return groups;
}

void reopen(GroupRecord& group) {
  if (group.latest && group.pending.empty()) group.pending.push_back(*group.latest);
}

}  // namespace

Members DumpReader::members_in(Text text) {
  if (const auto known = members_by_text_.find(text); known != members_by_text_.end())
    return known->second;
  std::vector<int> ranks;
  for (size_t at = 0; (at = text.find_first_of("0123456789", at)) != Text::npos;) {
    const Text digits = text.substr(at, text.find_first_not_of("0123456789", at) - at);
    const int64_t rank = protocol::parse_whole(digits).value_or(protocol::rank_limit);
    if (rank >= protocol::rank_limit) throw std::runtime_error("a group has an impossible rank");
    ranks.push_back(static_cast<int>(rank));
    at += digits.size();
  }
  if (ranks.empty()) return nullptr;
  return members_by_text_[std::string(text)] = std::make_shared<std::vector<int>>(std::move(ranks));
}

void DumpReader::add(Value dump, FlightRecord& record, const GroupMembers* live) {
  if (!dump["pg_config"].is(PlainData::Type::dictionary) &&
      !dump["entries"].is(PlainData::Type::list)) {
    throw std::runtime_error("it is no dump of torch's flight recorder");
  }
  const GroupMembers configured = live == nullptr ? configured_groups(dump, *this) : GroupMembers();
  const GroupMembers& members = live != nullptr ? *live : configured;
  const auto group_of = [&](Text backend, Text name) -> GroupRecord& {
    GroupRecord& group = record[{std::string(backend), std::string(name)}];
    if (const auto found = members.find(name); found != members.end())
      group.members = found->second;
    return group;
  };

  std::map<std::pair<Text, Text>, GroupBuilder> builders;
  std::map<Text, int64_t> local_ids;
  Text backend = "nccl";
  for (int64_t position = 0; const Value entry : dump["entries"].items()) {
    // As in "nccl:all_reduce".
    const Text title = name_in(entry["profiling_name"]);
    const Value names = entry["process_group"];
    const Text name = name_in(names.at(0));
    const size_t colon = title.find(':');
    if (colon == Text::npos || (live != nullptr && !live->contains(name))) continue;
    backend = title.substr(0, colon);
    auto builder = builders.find({backend, name});
    if (builder == builders.end()) {
      if (builders.size() == max_groups) throw std::runtime_error("it has too many groups");
      GroupRecord& group = group_of(backend, name);
      group.description = name_in(names.at(1));
      builder = builders.try_emplace({backend, name}, group, backend == "gloo").first;
      local_ids[name] = entry["pg_id"].whole().value_or(-1);
    }
    builder->second.add(entry, title.substr(colon + 1), position++);
  }
  for (auto& [id, builder] : builders) builder.finish();

  // The launcher asks for all entries, and so needs no status.
  if (live != nullptr || backend == "gloo") return;
  const std::map<int64_t, int64_t> settled = settled_numbers_by_local_id(dump);
  for (const auto& [name, id] : local_ids_of(dump, local_ids)) {
    GroupRecord& group = group_of(backend, name);
    if (const auto found = settled.find(id); found != settled.end())
      group.settled_at = found->second;
  }
}

void reopen_latest_collective(FlightRecord& record) {
  const auto latest = std::ranges::max_element(record, {}, [](const auto& each) {
    return each.second.latest ? each.second.latest->position : -1;
  });
  if (latest != record.end() && latest->first.backend == "gloo") reopen(latest->second);
}

void reopen_collectives_of_leaders(FlightRecords& records) {
  std::map<GroupId, int64_t> fewest;
  for (const auto& [rank, record] : records) {
    for (const auto& [id, group] : record) {
      const int64_t issued = std::max(group.last_collective, group.settled_at.value_or(0));
      int64_t& least = fewest.try_emplace(id, issued).first->second;
      least = std::min(least, issued);
    }
  }
  for (auto& [rank, record] : records) {
    for (auto& [id, group] : record) {
      if (group.last_collective > fewest[id]) reopen(group);
    }
  }
}

void guess_members(FlightRecords& records, int world_size) {
  std::map<GroupId, std::shared_ptr<std::vector<int>>> guesses;
  for (auto& [rank, record] : records) {
    for (auto& [id, group] : record) {
      if (group.members) continue;
      auto& guess = guesses[id];
      if (!guess) {
        guess = std::make_shared<std::vector<int>>(id.name == "0" ? world_size : 0);
        std::iota(guess->begin(), guess->end(), 0);
      }
      if (id.name != "0") guess->push_back(rank);
      group.members = guess;
    }
  }
}

}  // namespace profrun::analysis
