#include <cmath>
#include <numeric>

#include "analysis/findings/rules.hpp"
#include "analysis/findings/table/steady_samples.hpp"
#include "analysis/statistics.hpp"
#include "analysis/to_vector.hpp"

/// `straggler` and `imbalance`: the steady and the changing part of the ranks' differences in work.
namespace profrun::analysis::rules {
namespace {

using Rows = std::vector<const Row*>;

const Cell& slowest_in(const Row& row) {
  return *std::ranges::max_element(row.cells, {}, &Cell::work);
}
double gap_in(const Row* row) { return slowest_in(*row).work() - row->mean(&Cell::work); }

/// Takes up to `most(cell)` of work from the ranks that are ready later than the mean, and gives it
/// to those that are ready sooner.
template <typename Most>
void even_out(Row& row, const Most& most) {
  if (row.cells.empty()) return;
  const auto total = [](const Cell& cell) { return cell.total(); };
  const double level = row.mean(total);
  const double mean_work = row.mean(&Cell::work);
  double moved = 0;
  double room = 0;
  for (Cell& cell : row.cells) {
    room += std::max(level - cell.total(), 0.0);
    const double cut = std::min({most(cell, mean_work), cell.total() - level, cell.work()});
    if (cut <= 0) continue;
    const auto kept = static_cast<float>(1 - cut / cell.work());
    for (const Part part : {Part::model, Part::host_code}) cell[part] *= kept;
    moved += cut;
  }
  for (Cell& cell : row.cells) {
    if (room > 0)
      cell[Part::model] += static_cast<float>(moved * std::max(level - cell.total(), 0.0) / room);
  }
}

/// Each rank's mean work less that of all ranks, by its index; zero where that may be chance.
std::vector<double> steady_excess(size_t ranks, const Rows& rows) {
  std::vector<std::vector<double>> by_rank(ranks);
  for (const Row* row : rows) {
    const double mean_work = row->mean(&Cell::work);
    for (const Cell& cell : row->cells) by_rank[cell.rank].push_back(cell.work() - mean_work);
  }
  std::vector<double> excess(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) {
    const std::vector<double>& all = by_rank[rank];
    if (all.empty()) continue;
    const double error = std::sqrt(variance(all) / static_cast<double>(all.size()));
    if (mean(all) > steady_excess_errors * error) excess[rank] = mean(all);
  }
  return excess;
}

/// Whether batches differ in size. A rank's backward pass then rises and falls with the size, if
/// that is known, and with its forward pass. One pause in a forward pass can hide the latter.
bool has_uneven_batches(size_t ranks, const Rows& rows) {
  const auto backward_follows = [&](const auto& value) {
    std::vector<Correlation> by_rank(ranks);
    for (const Row* row : rows) {
      for (const Cell& cell : row->cells) {
        if (cell.record == nullptr) return false;
        by_rank[cell.rank].add(value(cell), cell.record->phases[Phase::backward] / cell.slowness);
      }
    }
    std::vector<double> correlations;
    for (const Correlation& of_rank : by_rank) {
      if (!of_rank.is_empty()) correlations.push_back(of_rank.value());
    }
    return !correlations.empty() && median(correlations) >= uneven_batch_correlation;
  };
  return backward_follows([](const Cell& cell) { return cell.record->batch_size; }) ||
         backward_follows(
             [](const Cell& cell) { return cell.record->phases[Phase::forward] / cell.slowness; });
}

/// The ranks whose work lies over 40% of the way from the median rank to the slowest.
struct Suspects {
  Suspects(size_t ranks, const Rows& rows) : weights(to_vector(rows, gap_in)), is_slow(ranks) {
    const double cap = quantile(weights, 1 - outlier_steps);
    for (double& gap : weights) gap = gap > std::max(cap, 0.0) ? cap / gap : 1;
    std::vector<double> excess(ranks);
    for (size_t i = 0; i < rows.size(); ++i) {
      const double mean_work = rows[i]->mean(&Cell::work);
      for (const Cell& cell : rows[i]->cells)
        excess[cell.rank] += weights[i] * (cell.work() - mean_work);
    }
    const double usual = std::min(median(excess), 0.0);
    const double limit = std::max(usual + 0.4 * (std::ranges::max(excess) - usual), 0.0);
    for (size_t rank = 0; rank < ranks; ++rank) is_slow[rank] = excess[rank] > limit;

    double lost = 0;
    double lost_to_them = 0;
    for (size_t i = 0; i < rows.size(); ++i) {
      const double gap = gap_in(rows[i]);
      lost += weights[i] * gap;
      if (!is_slow[slowest_in(*rows[i]).rank] || gap <= 0) continue;
      lost_to_them += weights[i] * gap;
      slowest_share += 1 / static_cast<double>(rows.size());
    }
    const double chance =
        static_cast<double>(std::ranges::count(is_slow, true)) / static_cast<double>(ranks);
    are_steadily_last = lost_to_them >= lost * (1 + chance) / 2;
  }

  /// By row. Below 1 for the steps with the widest gaps, so that no outlier picks the rank.
  std::vector<double> weights;
  std::vector<bool> is_slow;  ///< By index.
  double slowest_share = 0;   ///< The share of the steps on which one of them was the slowest.
  /// Their share of the loss is at least halfway from what chance would give them to all of it.
  bool are_steadily_last = false;
};

/// The mean of the phases that were timed on some ranks, with a weight for each comparable row.
PhaseSums mean_phases(const TimeTable& table, const RankGroup& ranks,
                      const std::vector<double>& weights) {
  const Rows rows = table.comparable_rows();
  std::vector<bool> is_wanted(table.ranks.size());
  for (const TableRank* rank : ranks)
    is_wanted[static_cast<size_t>(rank - table.ranks.data())] = true;
  PhaseSums sums;
  const double all =
      std::reduce(weights.begin(), weights.end()) * static_cast<double>(ranks.size());
  for (size_t i = 0; i < rows.size(); ++i) {
    for (const Cell& cell : rows[i]->cells) {
      if (is_wanted[cell.rank] && cell.record != nullptr) sums.add(*cell.record, weights[i] / all);
    }
  }
  return sums;
}

double mean_range(const RankGroup& ranks, const std::string& name) {
  double sum = 0;
  for (const TableRank* rank : ranks) sum += rank->profile->range(name);
  return sum / static_cast<double>(ranks.size());
}

/// The range of the program's that differs most, if it accounts for half of `difference`.
std::optional<Difference> range_behind(const Difference& difference, const RankGroup& slow,
                                       const RankGroup& others) {
  Difference largest;
  for (const auto& [name, totals] : slow.front()->profile->stats->ranges) {
    if (protocol::from_name<Phase>(name)) continue;
    const Difference range{name, mean_range(slow, name), mean_range(others, name)};
    if (range.excess() > largest.excess()) largest = range;
  }
  if (largest.excess() <= std::max(difference.excess() / 2, 0.0)) return std::nullopt;
  return largest;
}

/// None unless the captures of a slow and of a fast rank have the same collectives.
std::optional<AwaitedGpu> captured_evidence(const RankGroup& slow, const RankGroup& others) {
  const auto uses_of = [](const RankGroup& ranks) {
    std::vector<GpuUse> uses;
    for (const TableRank* rank : ranks) {
      if (rank->gpu && rank->gpu->matched > 0) uses.push_back(*rank->gpu);
    }
    std::ranges::sort(uses, {}, &GpuUse::lateness);
    return uses;
  };
  const std::vector<GpuUse> late = uses_of(slow);
  const std::vector<GpuUse> early = uses_of(others);
  if (late.empty() || early.empty()) return std::nullopt;
  const GpuUse& least = late.front();
  const GpuUse& most = early.back();
  return AwaitedGpu{most.part(most.lateness), least.part(least.lateness), least.matched,
                    least.compute / least.span - most.compute / most.span};
}

/// On a GPU only host code has a place: the line that launched a kernel is long past.
Places places_of_excess(const Input& input, const RankGroup& slow, const RankGroup& others) {
  const auto shares_of = [&](const RankGroup& ranks) {
    StackTimes shares;
    for (const TableRank* rank : ranks) {
      const std::vector<int> number = numbers_of({rank});
      const double weight = 1 / static_cast<double>(ranks.size());
      if (input.job.uses_gpu && rank->stacks.contains(Part::host_code)) {
        shares.add(rank->stacks.at(Part::host_code), weight);
      } else if (!input.job.uses_gpu && rank->samples > 0) {
        shares.add(samples_of(input, number, is_work),
                   weight / steady_weight(input, number).seconds);
      }
    }
    return shares;
  };
  const auto excess = [&](Part part) { return mean_of(slow, part) - mean_of(others, part); };
  if (input.job.uses_gpu && excess(Part::host_code) < excess(Part::model)) return {};
  return places_of_excess(input.stacks, shares_of(slow), shares_of(others), 1);
}

/// None if the difference does not show in a capture, or in the phases as they were timed.
std::optional<Match> straggler_match(const Input& input, const TimeTable& table,
                                     const RankGroup& slow, const RankGroup& others,
                                     const Suspects& suspects) {
  Straggler evidence{
      .difference = largest_difference(mean_phases(table, slow, suspects.weights),
                                       mean_phases(table, others, suspects.weights), Among::work),
      .slowest_share = suspects.slowest_share,
      .other_rank = others.front()->number.value_or(0)};
  // Only a trace shows the waits that the agent misses.
  const double unseen = mean_of(slow, Part::model) - mean_of(others, Part::model);
  const std::optional<AwaitedGpu> captured = captured_evidence(slow, others);
  if (captured && evidence.difference.excess() < unseen / 4)
    return Match{numbers_of(slow), 0, *captured};
  if (slow.front()->profile != nullptr) {
    if (4 * evidence.difference.excess() < min_cost * table.step_time) return std::nullopt;
    const std::optional<Difference> range = range_behind(evidence.difference, slow, others);
    if (std::holds_alternative<Phase>(evidence.difference.part)) {
      evidence.range = range;
    } else if (range) {
      evidence.difference = *range;
    }
  }
  return Match{numbers_of(slow), 0, evidence, places_of_excess(input, slow, others)};
}

}  // namespace

/// The cure takes away the host code that only the slow ranks run, and evens out the rest.
std::optional<Proposal> straggler(const Input& input, const TimeTable& table) {
  const Rows rows = table.comparable_rows();
  if (rows.empty()) return std::nullopt;
  const Suspects suspects(table.ranks.size(), rows);
  // Uneven batches hide a slow rank on any one step, and then only its mean shows it.
  const bool goes_by_mean = has_uneven_batches(table.ranks.size(), rows);
  // The most work that each rank would give up on a step.
  std::vector<double> most =
      goes_by_mean
          ? steady_excess(table.ranks.size(), rows)
          : std::vector<double>(table.ranks.size(), suspects.are_steadily_last ? INFINITY : 0);
  RankGroup slow;
  RankGroup others;
  for (size_t rank = 0; rank < most.size(); ++rank) {
    if (!suspects.is_slow[rank]) most[rank] = 0;
    if (table.ranks[rank].mean.total() > 0)
      (most[rank] > 0 ? slow : others).push_back(&table.ranks[rank]);
  }
  if (slow.empty() || others.empty()) return std::nullopt;

  std::optional<Match> match = straggler_match(input, table, slow, others, suspects);
  if (!match) return std::nullopt;

  const double own_code = mean_of(slow, Part::host_code);
  const double extra_code = std::max(own_code - mean_of(others, Part::host_code), 0.0);
  const auto cure = [=](Row& row) {
    for (Cell& cell : row.cells) {
      if (most[cell.rank] > 0 && extra_code > 0)
        cell[Part::host_code] *= static_cast<float>(1 - extra_code / own_code);
    }
    even_out(row, [&](const Cell& cell, double mean_work) {
      return goes_by_mean ? most[cell.rank] : std::min(most[cell.rank], cell.work() - mean_work);
    });
  };
  const double outliers = goes_by_mean ? outlier_steps_of_uneven_batches : outlier_steps;
  return Proposal{cure, std::move(*match), table.least_difference,
                  static_cast<size_t>(outliers * static_cast<double>(rows.size())), true};
}

/// The cure evens out each step's work, and leaves each rank its steady excess.
std::optional<Proposal> imbalance(const Input& input, const TimeTable& table) {
  const Rows rows = table.comparable_rows();
  if (!table.is_coupled || rows.size() < 2) return std::nullopt;
  const std::vector<double> excess = steady_excess(table.ranks.size(), rows);
  const auto count = static_cast<double>(rows.size());
  std::vector<double> gaps;
  std::map<size_t, double> slowest_steps;
  PhaseSums slowest;
  PhaseSums usual;
  double slowest_sizes = 0;
  double usual_sizes = 0;
  for (const Row* row : rows) {
    const auto work = [&](const Cell& cell) { return cell.work() - excess[cell.rank]; };
    const Cell& last = *std::ranges::max_element(row->cells, {}, work);
    gaps.push_back(work(last) - row->mean(work));
    ++slowest_steps[last.rank];
    slowest_sizes += last.record->batch_size;
    usual_sizes += row->mean([](const Cell& cell) { return cell.record->batch_size; });
    slowest.add(*last.record, 1 / count);
    for (const Cell& cell : row->cells)
      usual.add(*cell.record, 1 / count / static_cast<double>(row->cells.size()));
  }
  if (slowest_steps.size() < 2 || mean(gaps) <= 0) return std::nullopt;

  Imbalance evidence{.difference = largest_difference(slowest, usual, Among::work),
                     .has_uneven_batches = has_uneven_batches(table.ranks.size(), rows),
                     .has_equal_sizes = slowest_sizes < 1.01 * usual_sizes};
  RankGroup group;
  for (const auto& [rank, steps] : slowest_steps) {
    group.push_back(&table.ranks[rank]);
    evidence.slowest_share = std::max(evidence.slowest_share, steps / count);
  }
  const std::vector<int> ranks = numbers_of(group);
  const StackTimes samples = input.job.uses_gpu ? StackTimes() : samples_of(input, ranks, is_work);
  // Any jitter has a slowest rank, so the cost has to hold up against its own standard error.
  const double error = std::min(2 * std::sqrt(variance(gaps) / count) / mean(gaps), 0.5);
  const double outliers =
      evidence.has_uneven_batches ? outlier_steps_of_uneven_batches : outlier_steps;
  const auto cure = [excess](Row& row) {
    even_out(row, [&](const Cell& cell, double mean_work) {
      return cell.work() - mean_work - excess[cell.rank];
    });
  };
  return Proposal{cure,
                  {ranks, 0, evidence, places_of(input.stacks, samples, 1)},
                  table.least_difference / (1 - error),
                  static_cast<size_t>(outliers * count),
                  true};
}

}  // namespace profrun::analysis::rules
