#include "launch/control/client.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "launch/windows/scheduler.hpp"
#include "report/status.hpp"
#include "stats/snapshot/merge.hpp"
#include "sys/text.hpp"

namespace profrun::launch {
namespace {

using Action = Request::Action;
using Hosts = std::set<std::string>;

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  if (names.size() <= most) return sys::joined(names, ", ");
  return fmt::format("{} and {} more", sys::joined({names.begin(), names.begin() + most}, ", "),
                     names.size() - most);
}

/// Names the launchers that are missing from an answer.
std::string absence_text(const JobContact& job, const Answers& answers) {
  std::vector<std::string> names;
  names.reserve(answers.silent.size());
  for (const std::filesystem::path& journal : answers.silent) {
    const store::JournalName name(journal);
    // Only those that are shown need their header, which has Slurm's name for the host.
    const auto header = names.size() < 8 ? store::read_header(journal) : std::nullopt;
    names.push_back(fmt::format("{} (launcher {})",
                                header && !header->node.empty() ? header->node : name.host,
                                name.launcher));
  }
  std::string text = names.empty() ? "" : sys::printable("no answer from " + listed(names)) + "\n";
  const int64_t launchers = job.header().launchers;
  const int64_t joined = std::ssize(job.journals());
  if (const int64_t ended = joined - std::ssize(answers.given) - std::ssize(names); ended > 0)
    text += fmt::format("ended: {} of the {} launchers\n", ended, std::max(launchers, joined));
  if (joined < launchers) {
    text += fmt::format("not started, or writing elsewhere: {} of the {} launchers\n",
                        launchers - joined, launchers);
  }
  return text;
}

/// The few things that most hosts are doing before their first step.
std::string start_up_text(const Answers& answers) {
  constexpr size_t max_lines = 4;
  std::map<std::string, Hosts> by_activity;
  for (const auto& [journal, answer] : answers.given) {
    for (const std::string& activity : answer.state.start_up)
      by_activity[activity].insert(answer.state.node);
  }
  std::vector<std::pair<std::string, Hosts>> activities(by_activity.begin(), by_activity.end());
  std::ranges::stable_sort(activities, std::greater(),
                           [](const auto& each) { return each.second.size(); });
  activities.resize(std::min(activities.size(), max_lines));
  std::string text;
  for (const auto& [activity, hosts] : activities) {
    text += sys::printable(fmt::format("starting up on {}: {}",
                                       listed({hosts.begin(), hosts.end()}), activity)) +
            "\n";
  }
  return text;
}

/// Gives the window's edges in steps. `delay` is the time for which the states may have aged when
/// it arrives.
void choose_steps(Action action, WindowRequest& window, const Answers& states,
                  protocol::Seconds delay) {
  LauncherState job;
  for (const auto& [journal, answer] : states.given) {
    job.has_steps |= answer.state.has_steps;
    job.next_step = std::max(job.next_step, answer.state.next_step);
    job.peak_rate = std::max(job.peak_rate, answer.state.peak_rate);
    job.usual_rate = std::max(job.usual_rate, answer.state.usual_rate);
  }
  if (!job.has_steps) return;
  // Each node's own clock would close the window at another step.
  if (const auto time = window.until.time)
    window.until = {.step = std::max<int64_t>(steps_in(*time, job.usual_rate), 1),
                    .is_relative = true};
  WindowEdge& edge = action == Action::start ? window.from : window.until;
  edge = {.step =
              job.next_step + std::max(steps_in(delay, job.peak_rate) + 1, edge.step.value_or(0))};
}

/// What most launchers did, and then those that did otherwise.
std::string outcome_text(const Answers& answers) {
  std::map<std::string, std::vector<std::string>> hosts_by_text;
  for (const auto& [journal, answer] : answers.given) {
    if (!answer.outcome.is_for_other_nodes)
      hosts_by_text[answer.outcome.text + "\n"].push_back(store::JournalName(journal).host);
  }
  if (hosts_by_text.empty()) return answers.given.begin()->second.outcome.text + "\n";
  const auto usual = hosts_by_text.extract(std::ranges::max_element(
      hosts_by_text, {}, [](const auto& each) { return each.second.size(); }));
  std::string result = usual.key();
  for (const auto& [text, hosts] : hosts_by_text)
    result += fmt::format("but on {}: {}", sys::printable(listed(hosts)), text);
  return result;
}

}  // namespace

std::string job_status(JobContact& job) {
  std::string findings;
  const Answers answers = job.ask({}, [&] {
    findings = report::findings_so_far_text(
        stats::merge_snapshots(job.journals(), {.check = stats::MergeOptions::Check::none}));
  });
  std::vector<analysis::RankStatus> ranks;
  Hosts hosts;
  std::set<std::string> pending;
  for (const auto& [journal, answer] : answers.given) {
    ranks.insert(ranks.end(), answer.state.ranks.begin(), answer.state.ranks.end());
    hosts.insert(answer.state.node);
    for (const protocol::Order& order : answer.state.pending)
      pending.insert("pending: " + order_text(order) + "\n");
  }
  std::ranges::sort(ranks, {}, &analysis::RankStatus::rank);
  return report::running_text(job.header()) + report::job_text(ranks, hosts.size()) +
         report::ranks_status_text(ranks) + start_up_text(answers) +
         sys::joined({pending.begin(), pending.end()}, "") + findings + absence_text(job, answers);
}

std::string job_stacks(JobContact& job) {
  const Answers answers = job.ask({Action::stacks});
  std::vector<analysis::HangDiagnosis> launchers;
  launchers.reserve(answers.given.size());
  for (const auto& [journal, answer] : answers.given)
    launchers.push_back({.groups = answer.groups, .waits = answer.waits});
  const bool has_all = std::ssize(launchers) >= job.header().launchers;
  return text_of(analysis::join_diagnoses(launchers, has_all)) + absence_text(job, answers);
}

std::string order_window(JobContact& job, Action action, WindowRequest window) {
  // For the order to be written, and for the launchers' next look, which comes sooner now.
  constexpr std::chrono::seconds time_to_arrive{1};
  const auto asked_at = sys::monotonic_now();
  const Answers states = job.ask({Action::status, window});
  const bool is_busy =
      std::ranges::any_of(states.given, [](const auto& each) { return each.second.state.is_busy; });
  if (is_busy == (action == Action::start))
    return fmt::format("{}\n{}", is_busy ? start_ignored : stop_ignored, absence_text(job, states));
  if (job.header().launchers > 1)
    choose_steps(action, window, states, sys::monotonic_now() - asked_at + time_to_arrive);
  const Answers answers = job.ask({action, std::move(window)});
  return outcome_text(answers) + absence_text(job, answers);
}

}  // namespace profrun::launch
