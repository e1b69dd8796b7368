#include "stats/replay.hpp"

#include <algorithm>
#include <deque>
#include <queue>
#include <stdexcept>

#include "stats/fold.hpp"
#include "store/journal.hpp"
#include "store/spool.hpp"
#include "sys/process.hpp"

namespace profrun::stats {
namespace {

/// One launcher's journal, with the reader and the fold that replay it.
struct Journal {
  Journal(std::filesystem::path file, Run& run, Observer& observer, Fold::PeerNews peer_news)
      : path(std::move(file)), fold(run, observer, peer_news) {
    guarded([&] { reader.emplace(path); });
  }

  /// A file that cannot be read must not cost the other launchers their reports.
  template <typename Work>
  void guarded(const Work& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      problem = error.what();
    }
  }

  bool read_next() {
    bool has_more = false;
    guarded([&] { has_more = reader && reader->next(record); });
    return has_more;
  }

  [[nodiscard]] JournalEnds ends() const {
    const bool is_damaged = !problem.empty() || (reader && reader->is_damaged());
    return {path, fold.header(), fold.ending(), fold.ranks(), fold.limits(), is_damaged, problem};
  }

  void add_recovered_records() {
    if (const auto recovered = store::Directory::recovered_journal(path);
        std::filesystem::exists(recovered)) {
      guarded([&] {
        store::JournalReader more(recovered);
        while (more.next(record)) fold.add(record);
      });
    }
    // On the launcher's own node, the spools have what has not reached either file.
    if (const auto& header = fold.header();
        header && !fold.ending() && header->host == sys::host_name()) {
      store::read_spools({header->scratch}, store::Secrets::of_environment(),
                         [&](const store::Record& each) { fold.add(each); });
    }
  }

  std::filesystem::path path;
  std::optional<store::JournalReader> reader;
  std::string problem;
  Fold fold;
  store::Record record;
};

/// Merges the records by time, so that one node's steps are not yet classified when another's
/// window is read. For that, the nodes' clocks need only agree to within a thousand steps.
void fold_together(std::deque<Journal>& journals) {
  const auto later = [](const Journal* a, const Journal* b) {
    return a->record.time > b->record.time;
  };
  std::priority_queue<Journal*, std::vector<Journal*>, decltype(later)> next(later);
  for (Journal& journal : journals) {
    if (journal.read_next()) next.push(&journal);
  }
  while (!next.empty()) {
    Journal* journal = next.top();
    next.pop();
    journal->fold.add(journal->record);
    if (journal->read_next()) next.push(journal);
  }
  for (Journal& journal : journals) journal.add_recovered_records();
}

}  // namespace

Run replay(const std::vector<std::filesystem::path>& files) {
  Run run;
  Observer no_observer;
  std::deque<Journal> journals;
  // With one journal, the other launchers' windows are known only from what they told its launcher.
  const auto peer_news = files.size() > 1 ? Fold::PeerNews::ignored : Fold::PeerNews::heeded;
  for (const auto& file : files) journals.emplace_back(file, run, no_observer, peer_news);
  fold_together(journals);
  std::vector<JournalEnds> ends;
  std::ranges::transform(journals, std::back_inserter(ends), &Journal::ends);
  join_ends(ends, run);
  return run;
}

LauncherRun replay_one(const std::filesystem::path& file, const Disturbances* of_job) {
  LauncherRun result;
  if (of_job != nullptr) result.run.disturbances = *of_job;
  Observer no_observer;
  Journal journal(file, result.run, no_observer,
                  of_job != nullptr ? Fold::PeerNews::ignored : Fold::PeerNews::heeded);
  while (journal.read_next()) journal.fold.add(journal.record);
  journal.add_recovered_records();
  result.ends = journal.ends();
  return result;
}

}  // namespace profrun::stats
