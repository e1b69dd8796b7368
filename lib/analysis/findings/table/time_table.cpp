#include "analysis/findings/table/time_table.hpp"

#include <numeric>

#include "analysis/findings/thresholds.hpp"

namespace profrun::analysis::rules {

double Cell::total(Part first) const {
  return std::accumulate(parts.begin() + static_cast<ptrdiff_t>(first), parts.end(), 0.0);
}

void Cell::carve(Part part, double time) {
  const float moved = std::clamp(static_cast<float>(time), 0.0F, (*this)[Part::model]);
  (*this)[Part::model] -= moved;
  (*this)[part] += moved;
}

double Row::time() const {
  double longest = 0;
  for (const Cell& cell : cells) longest = std::max(longest, cell.total());
  return longest;
}

double Row::time_on_idle_host() const {
  double longest = 0;
  for (const Cell& cell : cells)
    longest = std::max(longest, cell.total() - cell[Part::no_cpu] - cell[Part::noise]);
  return longest;
}

Change shrink(Part part, double factor) {
  return [=](Row& row) {
    for (Cell& cell : row.cells) cell[part] *= static_cast<float>(factor);
  };
}

Saving TimeTable::replay(const Change& change, size_t outliers) const {
  Row changed;
  std::vector<double> totals(ranks.size());
  const auto gain_in = [&](const Row& row) {
    changed = row;
    change(changed);
    for (const Cell& cell : changed.cells) totals[cell.rank] += row.weight * cell.total();
    return row.time() - changed.time();
  };
  std::vector<std::pair<double, double>> gains;  // With their weights.
  for (const Row& row : rows) {
    if (row.weight > 0) gains.emplace_back(gain_in(row), row.weight);
  }
  if (gains.empty() || step_time <= 0) return {};
  const auto usual = gains.begin() + static_cast<ptrdiff_t>(std::min(outliers, gains.size() - 1));
  std::ranges::nth_element(gains, usual, std::greater());
  double total = gain_in(unsampled);
  double beyond_usual = 0;
  for (const auto& [gain, weight] : gains) {
    total += weight * gain;
    beyond_usual += weight * std::max(gain - usual->first, 0.0);
  }
  const double recurring_share = total > 0 ? 1 - beyond_usual / total : 0;
  if (!is_coupled) {
    // Each rank runs at its own pace, and the job ends with the slowest.
    total =
        std::ranges::max_element(ranks, {}, [](const TableRank& rank) { return rank.mean.total(); })
            ->mean.total() -
        std::ranges::max(totals);
  }
  return {total / step_time, total / step_time * recurring_share};
}

void TimeTable::apply(const Change& change) {
  std::vector<std::array<double, part_count>> sums(ranks.size());
  const auto take = [&](Row& row) {
    change(row);
    for (const Cell& cell : row.cells) {
      for (size_t part = 0; part < part_count; ++part)
        sums[cell.rank][part] += row.weight * cell.parts[part];
    }
  };
  std::ranges::for_each(rows, take);
  take(unsampled);
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    std::ranges::transform(sums[rank], ranks[rank].mean.parts.begin(),
                           [](double sum) { return static_cast<float>(sum); });
  }
}

RankGroup TimeTable::ranks_with(Part part) const {
  double most = 0;
  double sum = 0;
  for (const TableRank& rank : ranks) {
    most = std::max(most, rank.mean[part]);
    sum += rank.mean[part];
  }
  RankGroup found;
  if (sum <= 0 || sum < min_cost * step_time) return found;
  for (const TableRank& rank : ranks) {
    if (2 * rank.mean[part] >= most) found.push_back(&rank);
  }
  return found;
}

std::vector<const Row*> TimeTable::comparable_rows() const {
  std::vector<const Row*> found;
  for (const Row& row : rows) {
    if (compares_ranks && row.weight > 0 && row.cells.size() > 1) found.push_back(&row);
  }
  if (std::ssize(found) < std::min(JobProfile::min_steady_steps, std::ssize(rows))) found.clear();
  return found;
}

std::vector<int> numbers_of(const RankGroup& ranks) {
  std::vector<int> numbers;
  for (const TableRank* rank : ranks) {
    if (rank->number) numbers.push_back(rank->number.value_or(0));
  }
  std::ranges::sort(numbers);
  return numbers;
}

double mean_of(const RankGroup& ranks, Part part) {
  double sum = 0;
  for (const TableRank* rank : ranks) sum += rank->mean[part];
  return sum / static_cast<double>(ranks.size());
}

}  // namespace profrun::analysis::rules
