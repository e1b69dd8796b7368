#include "launch/process/process_table.hpp"

#include <algorithm>
#include <utility>

namespace profrun::launch {

void ProcessTable::add_child(pid_t pid, int rank) { rows_[pid].started_as = rank; }

bool ProcessTable::remove_child(pid_t pid) {
  return rows_.contains(pid) && std::exchange(rows_.at(pid).started_as, std::nullopt);
}

void ProcessTable::set_rank(pid_t pid, int rank, const std::optional<protocol::Hello>& hello) {
  for (auto& [other, process] : rows_) {
    if (process.role != Role::rank || process.rank != rank) continue;
    process.role = Role::undecided;
    process.is_in_attempt = false;
  }
  Process& process = rows_[pid];
  process = {process.parent, Role::rank, rank, process.started_as, hello, hello.has_value()};
  assign_roles();
}

std::optional<ProcessTable::Process> ProcessTable::end_attempt(pid_t pid) {
  if (!rows_.contains(pid) || !std::exchange(rows_.at(pid).is_in_attempt, false))
    return std::nullopt;
  return rows_.at(pid);
}

void ProcessTable::set_parents(const std::map<pid_t, pid_t>& parents) {
  bool has_changed = false;
  for (const auto& [pid, parent] : parents)
    has_changed |= std::exchange(rows_[pid].parent, parent) == 0;
  for (auto& [pid, process] : rows_) {
    if (!parents.contains(pid)) has_changed |= std::exchange(process.parent, 0) != 0;
  }
  std::erase_if(rows_, [](const auto& row) {
    return row.second.parent == 0 && !row.second.started_as && !row.second.is_in_attempt;
  });
  if (has_changed) assign_roles();
}

void ProcessTable::assign_roles() {
  ++version_;
  for (auto& [pid, process] : rows_) {
    if (process.role == Role::worker) process.role = Role::undecided;
    for (const pid_t ancestor : ancestors_of(pid)) {
      Process& above = rows_.at(ancestor);
      if (process.role == Role::rank && above.role != Role::rank) above.role = Role::wrapper;
      if (process.role != Role::undecided || above.role != Role::rank) continue;
      process.role = Role::worker;
      process.rank = above.rank;
    }
  }
}

void ProcessTable::guess_ranks(
    const std::vector<pid_t>& pythons,
    const std::function<std::optional<int>(pid_t)>& rank_in_environment) {
  const auto guess = [&](pid_t pid, std::optional<int> rank, pid_t top) {
    const auto is_in_the_way = [&](const auto& row) {
      const Process& other = row.second;
      return other.parent != 0 && other.role == Role::rank &&
             (other.rank == rank || is_within(row.first, top));
    };
    if (rank && std::ranges::none_of(rows_, is_in_the_way)) set_rank(pid, *rank);
  };
  for (const pid_t pid : pythons) guess(pid, rank_in_environment(pid), pid);
  for (const pid_t pid : pythons) {
    const std::vector<pid_t> ancestors = ancestors_of(pid);
    const pid_t child = ancestors.empty() ? pid : ancestors.back();
    guess(pid, rows_.at(child).started_as, child);
  }
}

const ProcessTable::Process* ProcessTable::find(pid_t pid) const {
  const auto row = rows_.find(pid);
  return row != rows_.end() && row->second.parent != 0 ? &row->second : nullptr;
}

std::map<pid_t, int> ProcessTable::children() const {
  std::map<pid_t, int> ranks;
  for (const auto& [pid, process] : rows_) {
    if (process.started_as) ranks[pid] = *process.started_as;
  }
  return ranks;
}

bool ProcessTable::has_attempts() const {
  return std::ranges::any_of(rows_, [](const auto& row) { return row.second.is_in_attempt; });
}

std::vector<pid_t> ProcessTable::listed() const {
  std::vector<pid_t> pids;
  for (const auto& [pid, process] : rows_) {
    if (process.parent != 0) pids.push_back(pid);
  }
  std::ranges::stable_sort(pids, {}, [&](pid_t pid) { return ancestors_of(pid).size(); });
  return pids;
}

std::vector<pid_t> ProcessTable::ancestors_of(pid_t pid) const {
  std::vector<pid_t> ancestors;
  // A parent's number may have been given to a descendant since, which would make a circle.
  for (const Process* at = find(pid);
       at != nullptr && find(at->parent) != nullptr && ancestors.size() < rows_.size();
       at = find(at->parent))
    ancestors.push_back(at->parent);
  return ancestors;
}

bool ProcessTable::is_within(pid_t pid, pid_t top) const {
  return pid == top || std::ranges::count(ancestors_of(pid), top) > 0;
}

}  // namespace profrun::launch
