#include "analysis/findings/rules.hpp"

namespace profrun::analysis::rules {
namespace {

const StepRecord& record_of(const Row& row) { return *row.cells.front().record; }

/// Whether several steps from here on have one size, unlike an epoch's short last batch, or
/// sequences whose lengths vary.
bool has_steady_size(std::span<const Row> rest) {
  constexpr size_t steps = min_stretch / 2;
  return rest.size() >= steps && std::ranges::all_of(rest.first(steps), [&](const Row& row) {
           return record_of(row).batch_size == record_of(rest.front()).batch_size;
         });
}

/// The agent looks at what is trained at intervals of a tenth of the time so far, from 0.2 to 10 s.
/// This leaves out the steps since the look before the one that saw a change.
std::span<const Row> without_doubtful_end(std::span<const Row> rows, double time_so_far) {
  for (double left = 1.5 * std::clamp(time_so_far / 10, 0.2, 10.0); left > 0 && !rows.empty();) {
    left -= rows.back().step->time;
    rows = rows.first(rows.size() - 1);
  }
  return rows;
}

}  // namespace

std::vector<std::span<const Row>> baselines_of(const TimeTable& table) {
  const std::span rows = table.rows;
  if (rows.empty() || rows.front().step == nullptr) return {};
  std::vector<std::span<const Row>> baselines;
  size_t first = 0;
  float size = 0;
  double time = 0;
  for (size_t i = 0; i < rows.size(); time += rows[i++].step->time) {
    const StepRecord& begun = record_of(rows[first]);
    const StepRecord& record = record_of(rows[i]);
    const bool is_resized = has_steady_size(rows.subspan(i)) &&
                            std::exchange(size, record.batch_size) != record.batch_size;
    const bool is_retargeted = record.trained_set != begun.trained_set;
    if (i == first || (record.trial == begun.trial && !is_resized && !is_retargeted)) continue;
    const std::span ended = rows.subspan(first, i - first);
    baselines.push_back(is_retargeted ? without_doubtful_end(ended, time) : ended);
    first = i;
  }
  baselines.push_back(rows.subspan(first));
  std::erase_if(baselines, [](std::span<const Row> each) { return each.empty(); });
  return baselines;
}

}  // namespace profrun::analysis::rules
