#include "launch/monitor/rank_memory.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include "sys/files.hpp"
#include "sys/memory.hpp"

namespace profrun::launch {

int64_t RankMemoryReader::counted_of_shared(int64_t resident) {
  const int64_t on_host = sys::host_shared_memory();
  const auto [first, first_on_host] = first_shared_.value_or(std::pair(resident, on_host));
  first_shared_ = {first, first_on_host};
  return std::min(resident, first + std::max<int64_t>(on_host - first_on_host, 0));
}

std::optional<store::RankMemory> RankMemoryReader::read(pid_t pid, int rank,
                                                        const std::vector<pid_t>& workers) {
  const std::optional<sys::ResidentMemory> own = sys::resident_memory_of(pid);
  if (!own) return std::nullopt;
  rlimit limit{};
  ::prlimit(pid, RLIMIT_NOFILE, nullptr, &limit);
  store::RankMemory memory{
      .rank = rank,
      .resident = own->now - own->shared + counted_of_shared(own->shared),
      .peak_resident = own->peak,
      .descriptors = std::ssize(sys::list_numbers(fmt::format("/proc/{}/fd", pid))),
      .descriptor_limit = static_cast<int64_t>(std::min<rlim_t>(limit.rlim_cur, INT32_MAX))};
  for (const pid_t worker : workers) memory.workers += sys::private_memory_of(worker);
  return memory;
}

}  // namespace profrun::launch
