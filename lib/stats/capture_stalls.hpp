#pragma once

#include <optional>
#include <vector>

#include "protocol/event.hpp"
#include "store/entries.hpp"

namespace profrun::stats {

/// The recent long stalls in which an agent held its rank up, to open or close a window.
class CaptureStalls {
 public:
  struct Stall {
    int rank = 0;
    store::Time began{};
    std::optional<store::Time> ended;  ///< None if it goes on, or the rank was killed in it.
    PROFRUN_FIELDS(rank, began, ended)
  };

  void add(int rank, const protocol::Stall& stall);
  void add(const CaptureStalls& other);

  /// If a rank timed out during such a stall, adds to the failure's message that profrun caused it.
  void explain(store::Failure& failure) const;
  /// Whether explain() would add anything.
  [[nodiscard]] bool covers(store::Failure failure) const;

 private:
  std::vector<Stall> stalls_;
  PROFRUN_FIELDS(stalls_)
};

}  // namespace profrun::stats
