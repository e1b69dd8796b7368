#include "stats/snapshot/merge.hpp"

#include <algorithm>
#include <mutex>
#include <thread>

#include "stats/snapshot/snapshot.hpp"
#include "sys/files.hpp"
#include "sys/parallel.hpp"

namespace profrun::stats {
namespace {

namespace fs = std::filesystem;
using Check = MergeOptions::Check;
using store::Directory;

uint64_t size_of(const fs::path& file) {
  std::error_code error;
  const uint64_t size = fs::file_size(file, error);
  return error ? 0 : size;
}

Fingerprint fingerprint_of(const fs::path& journal) try {
  return Fingerprint::of(journal);
} catch (const std::system_error&) {
  return {};
}

LauncherRun thinned_replay(const fs::path& journal, const Disturbances* of_job = nullptr) {
  const LauncherRun whole = replay_one(journal, of_job);
  return {whole.ends, thinned(whole.run, Detail::for_reports(job_size_in(whole.run)))};
}

/// The whole run, frozen at full detail, so that reports need not copy its steps.
Run frozen_replay(const std::vector<fs::path>& journals) {
  Run run = replay(journals);
  freeze(run, Disturbances(run.disturbances), Detail{});
  return run;
}

/// Where one launcher's statistics come from. It is read twice: first for its head.
class Source {
 public:
  Source(fs::path journal, Check check) : journal_(std::move(journal)), check_(check) {}

  SnapshotHead head() {
    snapshot_ = Directory::final_snapshot(journal_);
    std::optional<SnapshotHead> head = read_head(snapshot_);
    if (check_ == Check::none) {
      if (!head) head = read_head(snapshot_ = Directory::live_snapshot(journal_));
    } else if (!head || !is_current(head->journal)) {
      head = rebuild();
    }
    return std::move(head).value_or(SnapshotHead{});
  }

  LauncherRun take() {
    std::optional<LauncherRun> launcher =
        decode(unsaved_.empty() ? sys::read_file(snapshot_).value_or("") : std::move(unsaved_));
    if (!launcher) launcher = check_ == Check::none ? LauncherRun{} : thinned_replay(journal_);
    launcher->ends.path = journal_;
    return std::move(*launcher);
  }

 private:
  [[nodiscard]] bool has_recovered_part() const {
    std::error_code ignored;
    return fs::exists(Directory::recovered_journal(journal_), ignored);
  }

  [[nodiscard]] bool is_current(const Fingerprint& known) const {
    return known.size == size_of(journal_) && !has_recovered_part() &&
           (check_ == Check::size || known == fingerprint_of(journal_));
  }

  std::optional<SnapshotHead> rebuild() {
    // Taken first, so that it cannot vouch for records that came during the replay.
    const Fingerprint fingerprint = fingerprint_of(journal_);
    const LauncherRun launcher = thinned_replay(journal_);
    unsaved_ = encode(launcher, fingerprint);
    std::optional<SnapshotHead> head = decode_head(unsaved_);
    const bool is_final =
        launcher.ends.ending && !launcher.ends.is_damaged && !has_recovered_part();
    std::error_code ignored;
    if (is_final) fs::create_directory(snapshot_.parent_path(), ignored);
    if (is_final && save(snapshot_, unsaved_)) std::string().swap(unsaved_);
    return head;
  }

  fs::path journal_;
  Check check_;
  fs::path snapshot_;
  std::string unsaved_;  ///< A rebuilt snapshot that is in no file.
};

/// What all the heads say together.
struct Outline {
  explicit Outline(std::vector<Source>& sources) {
    std::mutex mutex;
    sys::for_each_in_parallel(sources.size(), [&](size_t index) {
      const SnapshotHead head = sources[index].head();
      const std::lock_guard lock(mutex);
      disturbances.add_peer(head.disturbances);
      for (const int rank : head.ranks) has_shared_rank |= !ranks.insert(rank).second;
    });
  }

  Disturbances disturbances;
  std::set<int> ranks;
  bool has_shared_rank = false;  ///< As after an elastic job has given its places out anew.
};

}  // namespace

Run merge_snapshots(std::vector<fs::path> journals, const MergeOptions& options) {
  const bool reads_journals = options.check != Check::none;
  if (reads_journals && journals.size() == 1) return frozen_replay(journals);
  std::ranges::sort(journals);
  std::vector<Source> sources;
  uint64_t bytes = 0;
  for (const fs::path& journal : journals) {
    sources.emplace_back(journal, options.check);
    if (reads_journals && bytes <= options.short_run_bytes) bytes += size_of(journal);
  }
  const Outline outline(sources);
  // Two folds of one rank's steps cannot be merged.
  if (reads_journals && outline.has_shared_rank) return frozen_replay(journals);

  const Disturbances& of_job = outline.disturbances;
  const auto has_missed_news = [&](const Run& run) {
    return run.disturbances.differs_from(of_job, run.horizon()) ||
           (bytes <= options.short_run_bytes && run.disturbances.lacks_windows_of(of_job));
  };
  const Detail detail = reads_journals ? Detail::for_reports(std::ssize(outline.ranks))
                                       : Detail::for_status(std::ssize(outline.ranks));
  Run job{.disturbances = of_job};
  std::vector<JournalEnds> ends;
  // In batches, since a launcher's run takes far more memory before it is merged than after.
  const size_t batch_size = size_t{16} * std::max(std::thread::hardware_concurrency(), 1U);
  for (size_t first = 0; first < sources.size(); first += batch_size) {
    std::vector<LauncherRun> batch(std::min(batch_size, sources.size() - first));
    sys::for_each_in_parallel(batch.size(), [&](size_t index) {
      LauncherRun& launcher = batch[index] = sources[first + index].take();
      if (reads_journals && has_missed_news(launcher.run))
        launcher = thinned_replay(journals[first + index], &of_job);
      freeze(launcher.run, of_job, detail);
    });
    for (LauncherRun& launcher : batch) {
      add_shared_stats(job, launcher.run);
      job.ranks.merge(launcher.run.ranks);
      ends.push_back(std::move(launcher.ends));
    }
  }
  join_ends(ends, job);
  return job;
}

}  // namespace profrun::stats
