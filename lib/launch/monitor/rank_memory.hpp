#pragma once

#include <sys/types.h>

#include "store/readings.hpp"

namespace profrun::launch {

/// Reads the memory of one rank and its workers, and counts a shared page once.
class RankMemoryReader {
 public:
  /// None if the process is gone.
  std::optional<store::RankMemory> read(pid_t pid, int rank, const std::vector<pid_t>& workers);

 private:
  /// A rank that touches a shared data set for the first time takes no memory. So its shared pages
  /// count only as far as the host's have grown since the first reading.
  int64_t counted_of_shared(int64_t resident);

  std::optional<std::pair<int64_t, int64_t>> first_shared_;  ///< Of the rank, and of the host.
};

}  // namespace profrun::launch
