#include "run/replay.hpp"

#include <algorithm>
#include <deque>
#include <map>
#include <queue>
#include <stdexcept>

#include "run/fold.hpp"
#include "run/journal.hpp"
#include "run/spool.hpp"
#include "sys/process.hpp"

namespace profrun::run {
namespace {

/// One launcher's journal, on its way into the run.
struct Part {
  Part(const std::filesystem::path& journal, Run& run, Observer& observer)
      : path(journal), reader(journal), fold(run, observer) {}

  void add_what_the_journal_lacks() {
    if (const auto sequel = Directory::sequel(path); std::filesystem::exists(sequel)) {
      JournalReader more(sequel);
      while (more.next(record)) fold.add(record);
    }
    // On the launcher's own node, the spools have what has not reached either file.
    if (const auto& header = fold.header();
        header && !fold.ending() && header->host == sys::host_name()) {
      read_spools({header->scratch}, [&](const Record& each) { fold.add(each); });
    }
  }

  std::filesystem::path path;
  JournalReader reader;
  Fold fold;
  Record record;
};

/// By time, so that one node's steps are still unsorted when another's window comes to light. That
/// needs the clocks to agree only to within a thousand steps.
void fold_together(std::deque<Part>& parts) {
  const auto later = [](const Part* a, const Part* b) { return a->record.time > b->record.time; };
  std::priority_queue<Part*, std::vector<Part*>, decltype(later)> next(later);
  for (Part& part : parts) {
    if (part.reader.next(part.record)) next.push(&part);
  }
  while (!next.empty()) {
    Part* part = next.top();
    next.pop();
    part->fold.add(part->record);
    if (part->reader.next(part->record)) next.push(part);
  }
  for (Part& part : parts) part.add_what_the_journal_lacks();
}

/// How many launchers found their ranks hanging in each place.
using Places = std::map<std::string, int>;

/// The less, the likelier that this launcher saw the cause. Clocks of different nodes cannot tell.
auto distance_from_cause(const Ending& ending, const Run& run, const Places& places) {
  if (!ending.failure) return std::tuple(ending.exit_code != 0 ? 2 : 3, 0, int64_t{0});
  const Failure& failure = *ending.failure;
  const StageStats* fit = run.ranks.at(failure.rank).stage(Stage::fit);
  return std::tuple(failure.is_consequence ? 1 : 0,
                    failure.place.empty() ? 1 : places.at(failure.place),
                    fit != nullptr ? fit->last_step : -1);
}

Places places_in(const std::deque<Part>& parts) {
  Places places;
  for (const Part& part : parts) {
    const std::optional<Ending>& ending = part.fold.ending();
    if (ending && ending->failure) ++places[ending->failure->place];
  }
  return places;
}

void refuse_other_runs(const std::deque<Part>& parts, const Header& first) {
  for (const Part& part : parts) {
    const std::optional<Header>& header = part.fold.header();
    // The nodes of one job may know their master by different names, and so differ in their ids.
    if (!header || header->run_id == first.run_id ||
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
    present += part.fold.header() ? 1 : 0;
    const std::optional<Ending>& ending = part.fold.ending();
    all_ended = all_ended && ending;
    complete = complete && ending && ending->complete;
    if (part.reader.is_damaged()) run.damaged_journals.push_back(part.path.filename());
    if (ending && (!run.ending || distance_from_cause(*ending, run, places) <
                                      distance_from_cause(*run.ending, run, places))) {
      run.ending = ending;
    }
  }
  run.missing_launchers = std::max(0, run.header.launchers - present);
  if (run.ending && !all_ended && run.ending->exit_code == 0) run.ending.reset();
  if (run.ending) run.ending->complete = complete;
}

}  // namespace

Run replay(const std::vector<std::filesystem::path>& journals) {
  Run run;
  Observer nobody;
  std::deque<Part> parts;
  for (const auto& journal : journals) parts.emplace_back(journal, run, nobody);
  fold_together(parts);
  const auto first =
      std::ranges::find_if(parts, [](const Part& part) { return part.fold.header().has_value(); });
  if (first == parts.end()) return run;
  run.header = first->fold.header().value_or(Header{});
  refuse_other_runs(parts, run.header);
  run.is_whole_job = true;
  settle_ending(parts, run);
  return run;
}

}  // namespace profrun::run
