#include "stats/journal_ends.hpp"

#include <algorithm>
#include <stdexcept>

#include "store/directory.hpp"

namespace profrun::stats {
namespace {

/// How many launchers found their ranks hanging in each place.
using Places = std::map<std::string, int>;

/// Lowest for the launcher that most likely saw the cause. The time of failure cannot decide that,
/// since the nodes' clocks differ.
auto distance_from_cause(const store::Ending& ending, const Run& run, const Places& places) {
  if (!ending.failure) return std::tuple(ending.exit_code != 0 ? 2 : 3, 0, int64_t{0});
  const store::Failure& failure = *ending.failure;
  const StageStats* fit = run.ranks.at(failure.rank).stage(Stage::fit);
  return std::tuple(failure.is_consequence ? 1 : 0,
                    failure.place.empty() ? 1 : places.at(failure.place),
                    fit != nullptr ? fit->last_step : -1);
}

Places places_in(const std::vector<JournalEnds>& journals) {
  Places places;
  for (const JournalEnds& journal : journals) {
    const std::optional<store::Ending>& ending = journal.ending;
    if (ending && ending->failure) ++places[ending->failure->place];
  }
  return places;
}

void refuse_other_runs(const std::vector<JournalEnds>& journals, const store::Header& first) {
  for (const JournalEnds& journal : journals) {
    const std::optional<store::Header>& header = journal.header;
    // The nodes of one job may know their master by different names, and so differ in their ids.
    if (!header || journal.is_damaged || header->run_id == first.run_id ||
        (header->launchers > 1 && header->launchers == first.launchers))
      continue;
    throw std::runtime_error(journal.path.parent_path().string() + " holds journals of the runs " +
                             first.run_id + " and " + header->run_id +
                             "; only the nodes of one job can be copied together");
  }
}

void keep_nearer_to_cause(const std::optional<store::Ending>& ending, const Places& places,
                          Run& run) {
  if (!ending) return;
  if (!run.ending ||
      distance_from_cause(*ending, run, places) < distance_from_cause(*run.ending, run, places))
    run.ending = ending;
}

/// The others become the run's restarts: their steps count, but their endings do not.
std::vector<JournalEnds> latest_lives(std::vector<JournalEnds> journals, Run& run) {
  std::set<std::string> replaced;
  for (const JournalEnds& journal : journals) {
    if (journal.header)
      replaced.insert(journal.header->replaces.begin(), journal.header->replaces.end());
  }
  // In a bucket, a launcher may learn only after its start that its earlier life will stay.
  std::map<int, store::Time> latest_start;
  for (const JournalEnds& journal : journals) {
    const std::optional<store::Header>& header = journal.header;
    if (!header || !header->launcher || replaced.contains(journal.path.filename())) continue;
    store::Time& latest = latest_start[header->launcher.value_or(0)];
    latest = std::max(latest, header->started);
  }
  std::erase_if(journals, [&](const JournalEnds& journal) {
    const std::optional<store::Header>& header = journal.header;
    const bool has_later_life =
        header && header->launcher && header->started < latest_start[*header->launcher];
    if (!has_later_life && !replaced.contains(journal.path.filename())) return false;
    run.restarts.push_back({store::JournalName(journal.path).host, journal.ending, journal.limits});
    return true;
  });
  return journals;
}

void choose_ending(const std::vector<JournalEnds>& journals, Run& run) {
  const Places places = places_in(journals);
  run.ending.reset();
  bool all_ended = true;
  bool complete = true;
  int present = 0;
  for (const JournalEnds& journal : journals) {
    present += journal.header || journal.is_damaged ? 1 : 0;
    const std::optional<store::Ending>& ending = journal.ending;
    all_ended = all_ended && ending;
    complete = complete && ending && ending->complete;
    if (journal.is_damaged) {
      run.damaged_journals.push_back(journal.path.filename());
      for (const int rank : journal.ranks) run.ranks.at(rank).has_whole_journal = false;
    }
    keep_nearer_to_cause(ending, places, run);
  }
  run.missing_launchers = std::max(0, run.header.launchers - present);
  if (run.ending && !all_ended && run.ending->exit_code == 0) run.ending.reset();
  if (!run.ending) return;
  run.ending->complete = complete;
  if (run.ending->failure) run.capture_stalls.explain(*run.ending->failure);
}

}  // namespace

void join_ends(const std::vector<JournalEnds>& journals, Run& run) {
  const auto first = std::ranges::min_element(journals, {}, [](const JournalEnds& journal) {
    return std::tuple(!journal.header, journal.is_damaged);
  });
  if (first == journals.end()) return;
  if (!first->header) {
    if (first->problem.empty()) return;
    throw std::runtime_error(first->problem);
  }
  run.header = first->header.value_or(store::Header{});
  refuse_other_runs(journals, run.header);
  run.is_whole_job = true;
  choose_ending(latest_lives(journals, run), run);
}

}  // namespace profrun::stats
