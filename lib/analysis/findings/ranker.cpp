#include "analysis/findings/rules.hpp"
#include "sys/parallel.hpp"

namespace profrun::analysis::rules {
namespace {

struct Candidate {
  Rule* rule;
  Proposal proposal;
  Saving saving;

  [[nodiscard]] double worth() const {
    return saving.recurring >= proposal.least_cost ? saving.recurring : 0;
  }
};
using Group = std::vector<Candidate*>;

std::vector<Candidate> candidates_of(const std::vector<Rule*>& rules, const Input& input,
                                     const TimeTable& table) {
  std::vector<std::optional<Candidate>> of_rules(rules.size());
  sys::for_each_in_parallel(rules.size(), [&](size_t index) {
    if (std::optional<Proposal> proposal = rules[index](input, table)) {
      const Saving saving = table.replay(proposal->change, proposal->outliers);
      of_rules[index] = {rules[index], std::move(*proposal), saving};
    }
  });
  std::vector<Candidate> candidates;
  for (std::optional<Candidate>& each : of_rules) {
    if (each) candidates.push_back(std::move(*each));
  }
  return candidates;
}

double joint_saving(const TimeTable& table, const Group& group,
                    const Candidate* without = nullptr) {
  return table
      .replay([&](Row& row) {
        for (const Candidate* each : group) {
          if (each != without) each->proposal.change(row);
        }
      })
      .total;
}

/// The cures that gain far more last than first, as when one rank loads while another collects.
Group hiding_each_other(const TimeTable& table, std::vector<Candidate>& candidates) {
  Group all;
  for (Candidate& each : candidates) {
    if (!each.proposal.moves_work) all.push_back(&each);
  }
  if (all.size() < 2 || table.ranks.size() < 2) return {};
  const double joint = joint_saving(table, all);
  Group hidden;
  std::ranges::copy_if(all, std::back_inserter(hidden), [&](const Candidate* each) {
    return joint - joint_saving(table, all, each) >
           2 * std::max(each->saving.total, each->proposal.least_cost);
  });
  return hidden.size() > 1 ? hidden : Group();
}

/// The cures to take next, with their costs in Saving::total. Empty if none is worth a finding.
Group best_of(const TimeTable& table, std::vector<Candidate>& candidates) {
  double best = 0;
  for (const Candidate& each : candidates) best = std::max(best, each.worth());
  if (Group group = hiding_each_other(table, candidates); !group.empty()) {
    const double share = joint_saving(table, group) / static_cast<double>(group.size());
    if (share > std::max(best, min_cost)) {
      for (Candidate* each : group) each->saving.total = share;
      return group;
    }
  }
  if (best <= 0) return {};
  return {&*std::ranges::find_if(
      candidates, [&](const Candidate& each) { return each.worth() >= same_saving * best; })};
}

}  // namespace

Matches rank_cures(const Input& input, TimeTable& table) {
  Matches matches;
  for (std::vector<Rule*> rules(step_rules.begin(), step_rules.end()); !table.rows.empty();) {
    std::vector<Candidate> candidates = candidates_of(rules, input, table);
    const Group best = best_of(table, candidates);
    if (best.empty()) break;
    for (Candidate* taken : best) {
      Match& match = matches.emplace_back(std::move(taken->proposal.match));
      match.cost = taken->saving.total;
      match.is_joint = best.size() > 1;
      for (Place& place : match.where) place.share *= match.cost;
      table.apply(taken->proposal.change);
      std::erase(rules, taken->rule);
    }
  }
  return matches;
}

}  // namespace profrun::analysis::rules
