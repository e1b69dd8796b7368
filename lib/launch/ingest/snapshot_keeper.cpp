#include "launch/ingest/snapshot_keeper.hpp"

#include <algorithm>

#include "stats/snapshot/snapshot.hpp"
#include "sys/clock.hpp"

namespace profrun::launch {
namespace {

using namespace std::chrono_literals;
using stats::Detail;

constexpr std::chrono::seconds shortest_pause{2};
constexpr std::chrono::seconds longest_pause{60};

}  // namespace

SnapshotKeeper::SnapshotKeeper(const store::Claim& claim, const stats::Run& run,
                               const stats::Fold& fold)
    : journal_(claim.journal_path),
      run_(run),
      fold_(fold),
      began_(sys::monotonic_now()),
      due_(began_ + shortest_pause) {}

stats::JournalEnds SnapshotKeeper::ends() const {
  return {journal_, fold_.header(), fold_.ending(), fold_.ranks(), fold_.limits()};
}

void SnapshotKeeper::tick() {
  const Time now = sys::monotonic_now();
  if (now < due_ || !run_.has_training_steps() || !worker_.drain(0ms)) return;
  // Set first, so that a snapshot that throws is not tried at every tick.
  due_ = now + longest_pause;
  worker_.post(
      [path = store::Directory::live_snapshot(journal_),
       bytes = stats::encode({ends(), thinned(run_, Detail::for_status(job_size_in(run_)))}, {})] {
        stats::save(path, bytes);
      });
  // All launchers together write at most 50 a second, and none spends over 0.2% of a core on it.
  due_ = now + std::max<Time>({std::clamp<Time>((now - began_) / 10, shortest_pause, longest_pause),
                               run_.header.launchers * 20ms, 500 * (sys::monotonic_now() - now)});
}

void SnapshotKeeper::finish(bool journal_is_whole) {
  worker_.drain(1s);
  // A lone launcher has the whole job in its memory.
  if (!run_.header.may_have_peers() || !journal_is_whole || !std::filesystem::exists(journal_))
    return;
  stats::save(store::Directory::final_snapshot(journal_),
              stats::encode({ends(), thinned(run_, Detail::for_reports(job_size_in(run_)))},
                            stats::Fingerprint::of(journal_)));
}

}  // namespace profrun::launch
