#include "analysis/hosts.hpp"

#include <fmt/format.h>

#include "sys/text.hpp"

namespace profrun::analysis {

std::vector<std::string> hosts_that_stand_out(const stats::Run& run,
                                              const std::vector<int>& ranks) {
  constexpr size_t max_hosts = 16;
  std::set<std::string> theirs;
  for (const int number : ranks) {
    const auto rank = run.ranks.find(number);
    if (rank != run.ranks.end()) theirs.insert(rank->second.node);
    if (theirs.size() > max_hosts) return {};
  }
  std::set<std::string_view> seen;
  for (const auto& [number, rank] : run.ranks) {
    seen.insert(rank.node);
    if (seen.size() >= 2 * theirs.size()) return {theirs.begin(), theirs.end()};
  }
  return {};
}

std::string hosts_sentence(const std::vector<std::string>& hosts, bool may_be_at_fault) {
  const bool is_one = hosts.size() == 1;
  const std::string list = sys::joined(hosts, ",");
  std::string place = fmt::format("This was on the host{} {}.", is_one ? "" : "s", list);
  if (!may_be_at_fault) return place;
  return fmt::format("{} To rule {} out, run again with sbatch --exclude={}", place,
                     is_one ? "it" : "them", list);
}

}  // namespace profrun::analysis
