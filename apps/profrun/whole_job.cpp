#include "whole_job.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <sstream>

#include "launch/orders.hpp"
#include "report/status.hpp"
#include "stats/snapshot/merge.hpp"
#include "sys/clock.hpp"
#include "sys/text.hpp"

namespace profrun::app {
namespace {

using launch::Answers;
using launch::LauncherState;
using launch::Orders;
using Hosts = std::set<std::string>;

std::string listed(const std::vector<std::string>& names) {
  constexpr size_t most = 8;
  if (names.size() <= most) return sys::joined(names, ", ");
  return fmt::format("{} and {} more", sys::joined({names.begin(), names.begin() + most}, ", "),
                     names.size() - most);
}

/// Names the launchers that are missing from an answer.
std::string absence_text(const launch::JobContact& job, const Answers& answers) {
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
    text += fmt::format("ended: {} of the {} launchers\n", ended, launchers);
  if (joined < launchers) {
    text += fmt::format("not started, or writing elsewhere: {} of the {} launchers\n",
                        launchers - joined, launchers);
  }
  return text;
}

std::vector<LauncherState> states_in(const Answers& answers) {
  std::vector<LauncherState> states;
  states.reserve(answers.given.size());
  for (const Answers::Answer& answer : answers.given)
    states.push_back(launch::state_from(answer.text));
  return states;
}

/// The few things that most hosts are doing before their first step.
std::string start_up_text(const std::vector<LauncherState>& states) {
  constexpr size_t max_lines = 4;
  std::map<std::string, Hosts> by_activity;
  for (const LauncherState& state : states) {
    std::istringstream lines(state.start_up);
    // Without the process's number, which comes before the colon.
    for (std::string line; std::getline(lines, line);)
      by_activity[line.substr(line.find(':') + 1)].insert(state.node);
  }
  std::vector<std::pair<std::string, Hosts>> activities(by_activity.begin(), by_activity.end());
  std::ranges::stable_sort(activities, std::greater(),
                           [](const auto& each) { return each.second.size(); });
  activities.resize(std::min(activities.size(), max_lines));
  std::string text;
  for (const auto& [activity, hosts] : activities) {
    text += sys::printable(fmt::format("starting up on {}:{}", listed({hosts.begin(), hosts.end()}),
                                       activity)) +
            "\n";
  }
  return text;
}

/// Sets the request's step. `delay` is the time for which the states may have aged when it arrives.
void choose_step(launch::Request& request, const std::vector<LauncherState>& states,
                 const protocol::Settings& settings, double delay) {
  int64_t next = 0;
  double peak_rate = 0;
  double mean_rate = 0;
  for (const LauncherState& state : states) {
    next = std::max(next, state.next_step);
    peak_rate = std::max(peak_rate, state.peak_rate);
    mean_rate = std::max(mean_rate, state.mean_rate);
  }
  const auto steps_in = [](double seconds, double rate) {
    return static_cast<int64_t>(std::min(std::ceil(seconds * rate), 1e12));
  };
  const int64_t wanted = request.action == "start" && !request.duration
                             ? request.delay_iterations.value_or(settings.delay_iterations) - 1
                             : 0;
  request.at_step = next + std::max(steps_in(delay, peak_rate) + 1, wanted);
  request.delay_iterations = 0;
  // Each node's own clock would close the window at another step.
  if (const std::optional<double> seconds = std::exchange(request.duration, std::nullopt))
    request.max_iterations = std::max<int64_t>(steps_in(*seconds, mean_rate), 1);
}

/// What most launchers did, and then those that did otherwise.
std::string outcome_text(const Answers& answers) {
  const auto is_unconcerned = [](const std::string& text) {
    return text.starts_with(Orders::stop_ignored) ||
           text.find(Orders::no_such_rank) != std::string::npos;
  };
  std::map<std::string, std::vector<std::string>> hosts_by_text;
  for (const auto& [host, text] : answers.given) {
    if (!is_unconcerned(text)) hosts_by_text[text].push_back(host);
  }
  if (hosts_by_text.empty()) return answers.given.front().text;
  const auto usual = hosts_by_text.extract(std::ranges::max_element(
      hosts_by_text, {}, [](const auto& each) { return each.second.size(); }));
  std::string result = usual.key();
  for (const auto& [text, hosts] : hosts_by_text)
    result += fmt::format("but on {}: {}", sys::printable(listed(hosts)), text);
  return result;
}

}  // namespace

std::string findings_so_far(const launch::JobContact& job) {
  return report::findings_so_far_text(
      stats::merge_snapshots(job.journals(), {.check = stats::MergeOptions::Check::none}));
}

std::string whole_job_status(launch::JobContact& job) {
  std::string findings;
  const Answers answers = job.ask({.action = "state"}, [&] { findings = findings_so_far(job); });
  const std::vector<LauncherState> states = states_in(answers);
  std::vector<analysis::RankStatus> ranks;
  Hosts hosts;
  std::string pending;
  for (const LauncherState& state : states) {
    ranks.insert(ranks.end(), state.ranks.begin(), state.ranks.end());
    hosts.insert(state.node);
    if (pending.empty()) pending = state.pending;
  }
  std::ranges::sort(ranks, {}, &analysis::RankStatus::rank);
  return report::running_text(job.header()) + report::job_text(ranks, hosts.size()) +
         report::ranks_status_text(ranks) + start_up_text(states) + pending + findings +
         absence_text(job, answers);
}

std::string whole_job_stacks(launch::JobContact& job) {
  const Answers answers = job.ask({.action = "stack-groups"});
  std::vector<analysis::HangDiagnosis> launchers;
  launchers.reserve(answers.given.size());
  for (const Answers::Answer& answer : answers.given)
    launchers.push_back(launch::diagnosis_from(answer.text));
  const bool has_all = std::ssize(launchers) >= job.header().launchers;
  return text_of(analysis::join_diagnoses(launchers, has_all)) + absence_text(job, answers);
}

std::string order_whole_job(launch::JobContact& job, launch::Request request) {
  // For the order to be written, and for the launchers' next look, which comes sooner now.
  constexpr double seconds_to_arrive = 1;
  const protocol::Settings& settings = job.header().settings;
  const bool starts = request.action == "start";
  const auto asked_at = sys::monotonic_now();
  const Answers first = job.ask(
      {.action = "state", .ranks = starts ? request.ranks.value_or(settings.ranks.text()) : "all"});
  const std::vector<LauncherState> states = states_in(first);
  if (starts == std::ranges::any_of(states, &LauncherState::is_busy)) {
    return fmt::format("{}\n{}", starts ? Orders::start_ignored : Orders::stop_ignored,
                       absence_text(job, first));
  }
  if (std::ranges::any_of(states, &LauncherState::has_steps)) {
    const protocol::Seconds waited = sys::monotonic_now() - asked_at;
    choose_step(request, states, settings, waited.count() + seconds_to_arrive);
  }
  const Answers answers = job.ask(request);
  return outcome_text(answers) + absence_text(job, answers);
}

}  // namespace profrun::app
