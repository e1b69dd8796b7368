#include "stats/replay.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <queue>
#include <stdexcept>

#include "stats/fold.hpp"
#include "store/journal.hpp"
#include "store/spool.hpp"
#include "sys/process.hpp"

namespace profrun::stats {
namespace {

/// One launcher's journal, on its way into the run.
struct Part {
  Part(const std::filesystem::path& journal, Run& run, Observer& observer)
      : path(journal), fold(run, observer) {
    attempt([&] { reader.emplace(path); });
  }

  /// A file that cannot be read must not cost the other launchers their reports.
  template <typename Work>
  void attempt(const Work& work) {
    try {
      work();
    } catch (const std::runtime_error& error) {
      problem = error.what();
    }
  }

  bool read_next() {
    bool has_more = false;
    attempt([&] { has_more = reader && reader->next(record); });
    return has_more;
  }

  [[nodiscard]] bool is_damaged() const {
    return !problem.empty() || (reader && reader->is_damaged());
  }

  void add_what_the_journal_lacks() {
    if (const auto sequel = store::Directory::recovered_journal(path);
        std::filesystem::exists(sequel)) {
      attempt([&] {
        store::JournalReader more(sequel);
        while (more.next(record)) fold.add(record);
      });
    }
    // On the launcher's own node, the spools have what has not reached either file.
    if (const auto& header = fold.header();
        header && !fold.ending() && header->host == sys::host_name()) {
      store::read_spools({header->scratch}, [&](const store::Record& each) { fold.add(each); });
    }
  }

  std::filesystem::path path;
  std::optional<store::JournalReader> reader;
  std::string problem;
  Fold fold;
  store::Record record;
};

/// By time, so that one node's steps are still unsorted when another's window comes to light. That
/// needs the clocks to agree only to within a thousand steps.
void fold_together(std::deque<Part>& parts) {
  const auto later = [](const Part* a, const Part* b) { return a->record.time > b->record.time; };
  std::priority_queue<Part*, std::vector<Part*>, decltype(later)> next(later);
  for (Part& part : parts) {
    if (part.read_next()) next.push(&part);
  }
  while (!next.empty()) {
    Part* part = next.top();
    next.pop();
    part->fold.add(part->record);
    if (part->read_next()) next.push(part);
  }
  for (Part& part : parts) part.add_what_the_journal_lacks();
}

/// How many launchers found their ranks hanging in each place.
using Places = std::map<std::string, int>;

/// The less, the likelier that this launcher saw the cause. Clocks of different nodes cannot tell.
auto distance_from_cause(const store::Ending& ending, const Run& run, const Places& places) {
  if (!ending.failure) return std::tuple(ending.exit_code != 0 ? 2 : 3, 0, int64_t{0});
  const store::Failure& failure = *ending.failure;
  const StageStats* fit = run.ranks.at(failure.rank).stage(Stage::fit);
  return std::tuple(failure.is_consequence ? 1 : 0,
                    failure.place.empty() ? 1 : places.at(failure.place),
                    fit != nullptr ? fit->last_step : -1);
}

Places places_in(const std::deque<Part>& parts) {
  Places places;
  for (const Part& part : parts) {
    const std::optional<store::Ending>& ending = part.fold.ending();
    if (ending && ending->failure) ++places[ending->failure->place];
  }
  return places;
}

void refuse_other_runs(const std::deque<Part>& parts, const store::Header& first) {
  for (const Part& part : parts) {
    const std::optional<store::Header>& header = part.fold.header();
    // The nodes of one job may know their master by different names, and so differ in their ids.
    if (!header || part.is_damaged() || header->run_id == first.run_id ||
        (header->launchers > 1 && header->launchers == first.launchers))
      continue;
    throw std::runtime_error(part.path.parent_path().string() + " holds journals of the runs " +
                             first.run_id + " and " + header->run_id +
                             "; only the nodes of one job can be copied together");
  }
}

void settle_ending(const std::deque<Part>& parts, Run& run) {
  const Places places = places_in(parts);
  run.ending.reset();
  bool all_ended = true;
  bool complete = true;
  int present = 0;
  for (const Part& part : parts) {
    present += part.fold.header() || part.is_damaged() ? 1 : 0;
    const std::optional<store::Ending>& ending = part.fold.ending();
    all_ended = all_ended && ending;
    complete = complete && ending && ending->complete;
    if (part.is_damaged()) {
      run.damaged_journals.push_back(part.path.filename());
      for (auto& [number, rank] : run.ranks) rank.has_whole_journal &= !part.fold.has_rank(number);
    }
    if (ending && (!run.ending || distance_from_cause(*ending, run, places) <
                                      distance_from_cause(*run.ending, run, places))) {
      run.ending = ending;
    }
  }
  run.missing_launchers = std::max(0, run.header.launchers - present);
  if (run.ending && !all_ended && run.ending->exit_code == 0) run.ending.reset();
  if (!run.ending) return;
  run.ending->complete = complete;
  if (run.ending->failure) run.own_stalls.own_up_to(*run.ending->failure);
}

}  // namespace

Run replay(const std::vector<std::filesystem::path>& journals) {
  Run run;
  Observer nobody;
  std::deque<Part> parts;
  for (const auto& journal : journals) parts.emplace_back(journal, run, nobody);
  fold_together(parts);
  const auto first = std::ranges::min_element(parts, {}, [](const Part& part) {
    return std::tuple(!part.fold.header(), part.is_damaged());
  });
  if (first == parts.end()) return run;
  if (!first->fold.header()) {
    if (first->problem.empty()) return run;
    throw std::runtime_error(first->problem);
  }
  run.header = first->fold.header().value_or(store::Header{});
  refuse_other_runs(parts, run.header);
  run.is_whole_job = true;
  settle_ending(parts, run);
  return run;
}

}  // namespace profrun::stats
