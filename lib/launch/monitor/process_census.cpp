#include "launch/monitor/process_census.hpp"

#include <unistd.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::launch {

ProcessCensus::Changes ProcessCensus::update() {
  std::vector<pid_t> listed = sys::list_numbers("/proc");
  std::ranges::sort(listed);
  Changes changes;
  for (const auto& [pid, parent] : parents_) {
    if (!std::ranges::binary_search(listed, pid)) changes.ended.emplace_back(pid, parent);
  }
  std::ranges::sort(changes.ended, std::greater(),
                    [&](const auto& each) { return ancestors_of(each.first).size(); });
  for (const auto& [pid, parent] : changes.ended) parents_.erase(pid);

  std::vector<pid_t> unseen;
  std::ranges::set_difference(listed, listed_, std::back_inserter(unseen));
  listed_ = std::move(listed);
  std::map<pid_t, pid_t> candidates;
  for (const pid_t pid : unseen) candidates[pid] = sys::parent_of(pid).value_or(0);
  // Once the numbers have wrapped around, a child's can be below its parent's.
  const auto adopt = [&](const std::pair<const pid_t, pid_t>& each) {
    if (each.second != ::getpid() && !parents_.contains(each.second)) return false;
    changes.begun.push_back(parents_.insert(each).first->first);
    return true;
  };
  while (std::erase_if(candidates, adopt) > 0) {
  }
  return changes;
}

bool ProcessCensus::may_have_grown() {
  // Not /proc/loadavg, which some container runtimes replace with a slower copy.
  const std::string newest = sys::read_file("/proc/sys/kernel/ns_last_pid").value_or("");
  return std::exchange(newest_, newest) != newest || newest.empty();
}

std::vector<pid_t> ProcessCensus::ancestors_of(pid_t member) const {
  std::vector<pid_t> ancestors;
  auto at = parents_.find(member);
  // A parent's number may have been given to a descendant since, which would make a circle.
  while (at != parents_.end() && ancestors.size() < parents_.size()) {
    at = parents_.find(at->second);
    if (at != parents_.end()) ancestors.push_back(at->first);
  }
  return ancestors;
}

}  // namespace profrun::launch
