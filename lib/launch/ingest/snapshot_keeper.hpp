#pragma once

#include "stats/fold.hpp"
#include "stats/journal_ends.hpp"
#include "store/claim.hpp"
#include "sys/worker.hpp"

namespace profrun::launch {

/// Writes this launcher's snapshots: now and then for `profrun ctl status`, and at the end for the
/// launcher that reports on the whole job. One that cannot be written costs only time.
class SnapshotKeeper {
 public:
  SnapshotKeeper(const store::Claim& claim, const stats::Run& run, const stats::Fold& fold);

  void tick();
  /// Call it once the journal has ended.
  void finish(bool journal_is_whole);

 private:
  using Time = std::chrono::nanoseconds;

  [[nodiscard]] stats::JournalEnds ends() const;

  std::filesystem::path journal_;
  const stats::Run& run_;
  const stats::Fold& fold_;
  Time began_;
  Time due_;
  sys::Worker worker_;
};

}  // namespace profrun::launch
