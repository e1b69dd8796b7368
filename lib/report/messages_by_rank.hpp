#pragma once

#include <fmt/format.h>

#include "protocol/rank_set.hpp"
#include "stats/by_name.hpp"

namespace profrun::report {

/// Collects messages, so as to give each once for all the ranks that it is about.
class MessagesByRank {
 public:
  void add(const std::string& message, int rank) { ranks_[message].push_back(rank); }

  /// `format` gets the ranks, as in "ranks 0,1", and then the message.
  [[nodiscard]] std::vector<std::string> lines(const char* format) const {
    std::vector<std::string> result;
    for (const auto& [message, ranks] : ranks_) {
      result.push_back(
          fmt::format(fmt::runtime(format), protocol::RankSet::of(ranks).phrase(), message));
    }
    return result;
  }

 private:
  stats::ByName<std::vector<int>> ranks_;
};

}  // namespace profrun::report
