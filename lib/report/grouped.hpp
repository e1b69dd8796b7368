#pragma once

#include <fmt/format.h>

#include "protocol/rank_set.hpp"
#include "stats/by_name.hpp"

namespace profrun::report {

/// Says each thing once, for all the ranks of which it is true.
class Grouped {
 public:
  void add(const std::string& text, int rank) { ranks_[text].push_back(rank); }

  /// `format` gets the ranks, and then the text.
  [[nodiscard]] std::vector<std::string> lines(const char* format) const {
    std::vector<std::string> result;
    for (const auto& [text, ranks] : ranks_) {
      result.push_back(
          fmt::format(fmt::runtime(format), protocol::RankSet::of(ranks).phrase(), text));
    }
    return result;
  }

 private:
  stats::ByName<std::vector<int>> ranks_;
};

}  // namespace profrun::report
