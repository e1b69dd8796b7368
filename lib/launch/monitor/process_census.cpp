#include "launch/monitor/process_census.hpp"

#include <unistd.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::launch {

const std::map<pid_t, pid_t>& ProcessCensus::update() {
  std::vector<pid_t> listed = sys::list_numbers("/proc");
  std::ranges::sort(listed);
  std::erase_if(parents_,
                [&](const auto& each) { return !std::ranges::binary_search(listed, each.first); });

  std::vector<pid_t> unseen;
  std::ranges::set_difference(listed, listed_, std::back_inserter(unseen));
  listed_ = std::move(listed);
  std::map<pid_t, pid_t> candidates;
  for (const pid_t pid : unseen) candidates[pid] = sys::parent_of(pid).value_or(0);
  // Once the numbers have wrapped around, a child's can be below its parent's.
  const auto adopt = [&](const std::pair<const pid_t, pid_t>& each) {
    return (each.second == ::getpid() || parents_.contains(each.second)) &&
           parents_.insert(each).second;
  };
  while (std::erase_if(candidates, adopt) > 0) {
  }
  return parents_;
}

bool ProcessCensus::may_have_grown() {
  // Not /proc/loadavg, which some container runtimes replace with a slower copy.
  const std::string newest = sys::read_file("/proc/sys/kernel/ns_last_pid").value_or("");
  return std::exchange(newest_, newest) != newest || newest.empty();
}

}  // namespace profrun::launch
