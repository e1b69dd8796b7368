#include "store/joining.hpp"

#include <algorithm>

namespace profrun::store {
namespace {

using namespace std::chrono_literals;
using Journals = std::vector<Site::Path>;

/// Launchers do not wait for each other, so a peer may have ended before this one began. But ids
/// repeat from job to job, and a journal that is older than this is an earlier job's.
constexpr auto longest_head_start = 10min;
/// In `srun bash -c "profrun a; profrun b"`, how long b waits for the other nodes to finish a.
constexpr auto longest_wait_for_earlier_job = 5s;
/// After this, a launcher whose state is unsettled counts as running.
constexpr auto longest_wait_to_settle = 1min;

/// The states of a site's launchers, for one that has waited so long to learn them.
struct Lives {
  Site& site;
  std::chrono::nanoseconds waited;

  [[nodiscard]] Liveness state_of(const Site::Path& journal) const {
    const Liveness state = site.liveness(journal);
    return state == Liveness::unsettled && waited > longest_wait_to_settle ? Liveness::running
                                                                           : state;
  }

  [[nodiscard]] Liveness most_alive(const Journals& journals) const {
    Liveness most = Liveness::ended;
    for (auto each = journals.begin(); each != journals.end() && most != Liveness::running; ++each)
      most = std::max(most, state_of(*each));
    return most;
  }

  [[nodiscard]] Arrival join_in_place_of_failed(const Journals& peers) const {
    Arrival arrival;
    for (const Site::Path& journal : peers) {
      const Liveness state = state_of(journal);
      if (state == Liveness::unsettled) return {Arrival::Kind::wait};
      if (state == Liveness::ended && !site.has_succeeded(journal))
        arrival.journals.push_back(journal);
    }
    return arrival;
  }
};

}  // namespace

std::vector<std::string> Arrival::names() const {
  std::vector<std::string> all;
  all.reserve(journals.size());
  for (const Site::Path& journal : journals) all.push_back(journal.filename());
  return all;
}

Arrival judge_arrival(Site& site, const Journals& all, const Header& header,
                      std::chrono::nanoseconds waited) {
  using enum Liveness;
  using Kind = Arrival::Kind;
  const Lives lives{site, waited};
  const auto has_succeeded = std::bind_front(&Site::has_succeeded, &site);

  const std::string job = JournalName::job_of(header);
  Journals of_job;
  Journals foreign;
  Journals own_lives;
  for (const Site::Path& journal : all) {
    const JournalName name(journal);
    const bool is_of_job = header.may_have_peers() && name.job == job;
    (is_of_job ? of_job : foreign).push_back(journal);
    if (is_of_job && name.launcher == header.launcher) own_lives.push_back(journal);
  }

  // Beside a live peer, a foreign journal is that of a job that is about to give way.
  const bool yields_to_foreign = !foreign.empty() && lives.most_alive(of_job) == ended;
  const Liveness rival = lives.most_alive(yields_to_foreign ? foreign : own_lives);
  if (rival != ended) return {rival == running ? Kind::in_use : Kind::wait};
  if (yields_to_foreign) return {Kind::supersede, all};
  if (of_job.empty()) return {};

  const bool has_room = header.launcher ? own_lives.empty() : std::ssize(of_job) < header.launchers;
  const auto is_recent = [&](const Site::Path& each) {
    return site.age(each) < longest_head_start;
  };
  // Without an index, only its failure tells a first try from a peer.
  if (has_room && std::ranges::any_of(of_job, is_recent) &&
      (header.launcher || std::ranges::all_of(of_job, has_succeeded)))
    return {};
  const Liveness peers = lives.most_alive(of_job);
  if (peers == ended) return {Kind::supersede, all};
  if (has_room) return {};

  if (peers == unsettled) return {Kind::wait};
  // A launcher that has ended well is not restarted, so this is the next job.
  if (std::ranges::any_of(own_lives, has_succeeded))
    return {waited < longest_wait_for_earlier_job ? Kind::wait : Kind::in_use};
  // A restart into a job that goes on, or a node that an elastic job gains.
  if (header.launcher) return {Kind::join, own_lives};
  return lives.join_in_place_of_failed(of_job);
}

bool awaits_launcher(Site& inner, const Header& header) {
  Journals peers = inner.journals();
  const std::string job = JournalName::job_of(header);
  std::erase_if(peers, [&](const Site::Path& each) { return JournalName(each).job != job; });
  const auto has_left_room = [&](const Site::Path& each) {
    return JournalName(each).launcher != header.launcher && inner.has_succeeded(each) &&
           inner.age(each) < longest_head_start;
  };
  const auto may_run = [&](const Site::Path& each) {
    return inner.liveness(each) != Liveness::ended;
  };
  return std::ranges::any_of(peers, may_run) ||
         (!peers.empty() && std::ssize(peers) < header.launchers &&
          std::ranges::all_of(peers, has_left_room));
}

}  // namespace profrun::store
