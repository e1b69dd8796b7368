#pragma once

#include <optional>
#include <vector>

#include "protocol/event.hpp"
#include "store/entries.hpp"

namespace profrun::stats {

/// The recent long stalls in which an agent held its rank up, to open or close a window.
class CaptureStalls {
 public:
  void add(int rank, const protocol::CaptureStall& stall);
  void add(const CaptureStalls& other);

  /// The stall during which the failure's rank timed out, if any.
  [[nodiscard]] std::optional<store::WindowStall> behind(const store::Failure& failure) const;
  /// Moves the blame to that stall.
  void explain(store::Failure& failure) const;

 private:
  std::vector<store::WindowStall> stalls_;
  PROFRUN_FIELDS(stalls_)
};

}  // namespace profrun::stats
