#pragma once

#include <filesystem>

#include "stats/run.hpp"

namespace profrun::stats {

/// How one launcher's journal begins and ends.
struct JournalEnds {
  std::filesystem::path path;
  std::optional<store::Header> header;  ///< Each of these two is none if the journal lacks it.
  std::optional<store::Ending> ending;
  std::vector<int> ranks;
  LimitStats limits;
  bool is_damaged = false;
  std::string problem;  ///< Why the file is no journal that can be read.
  PROFRUN_FIELDS(path, header, ending, ranks, limits, is_damaged, problem)
};

/// Makes `run`, which has the journals' statistics, that of the whole job: chooses its header and
/// its ending, and notes what is missing. Throws std::runtime_error if the journals are of
/// different runs, or none can be read.
void join_ends(const std::vector<JournalEnds>& journals, Run& run);

}  // namespace profrun::stats
