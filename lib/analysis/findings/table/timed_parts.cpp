#include "analysis/findings/table/sources.hpp"
#include "analysis/findings/table/steady_samples.hpp"

namespace profrun::analysis::rules {
namespace {

constexpr std::array stalls = {std::pair{Phase::data, Part::data}, std::pair{Phase::gc, Part::gc},
                               std::pair{Phase::checkpoint, Part::checkpoint}};
static_assert(stalls.size() == stats::phases_of<PhaseKind::stall>.size());

/// `host_work` is the time outside the stalls in which the host set the pace.
Cell cell_of(const RankStep& step, double host_work) {
  const StepRecord& record = *step.record;
  const double busy = record.busy();
  const double timed = record.phases.sum<PhaseKind::stall>();
  const double stalled = std::min(timed, busy);
  // A thread lacks a CPU only while it is awake, and a stall may be sleep, as for a loader's
  // worker.
  const double queued = std::min<double>(record.queued, busy);
  const double awake = std::min<double>(record.running + queued, busy);
  const double awake_in_stalls =
      std::clamp(awake - std::min(host_work, busy - stalled), 0.0, stalled);
  const double queued_in_stalls = awake > 0 ? queued * awake_in_stalls / awake : 0;
  const double work = std::max(busy - stalled - (queued - queued_in_stalls), 0.0);

  Cell cell{step};
  cell[Part::model] = static_cast<float>(work);
  cell.carve(Part::noise, work - work / step.slowness);
  for (const auto& [phase, part] : stalls) {
    if (timed > 0)
      cell[part] = static_cast<float>(record.phases[phase] * (stalled - queued_in_stalls) / timed);
  }
  cell[record.during_reporting ? Part::noise : Part::no_cpu] += static_cast<float>(queued);
  cell[Part::transfer] = static_cast<float>(record.phases.waiting());
  return cell;
}

bool has_timed_waits(const JobStep& step) {
  return step.ranks.size() == 1 || !(step.has_untimed_waits || step.device_times_lag);
}

void add_steps(TimeTable& table, const Input& input) {
  const JobProfile& job = input.job;
  std::vector<double> host_work;
  for (const RankProfile& rank : job.ranks) {
    table.ranks.push_back({rank.rank, &rank});
    host_work.push_back(rank.stats->host_times ? rank.time * host_bound_share(input, rank)
                                               : INFINITY);
  }
  const bool has_enough_timed =
      std::ranges::count_if(job.steps, has_timed_waits) >= JobProfile::min_steady_steps;
  table.compares_ranks = has_enough_timed && !input.run.has_separate_trainings;
  table.is_coupled = job.is_coupled && has_enough_timed;
  size_t latest_timed = 0;
  for (const JobStep& step : job.steps) {
    Row row{&step};
    row.cells.reserve(step.ranks.size());
    for (const RankStep& each : step.ranks) {
      // A rank that ran few of the steps does not set the pace.
      if (2 * job.ranks[each.rank].steps >= job.steady_steps)
        row.cells.push_back(cell_of(each, host_work[each.rank]));
    }
    if (row.cells.empty()) continue;
    // A step whose waits were timed also stands for those after it whose waits were not.
    if (!has_enough_timed || has_timed_waits(step)) latest_timed = table.rows.size();
    table.rows.push_back(std::move(row));
    ++table.rows[latest_timed].weight;
  }
  for (Row& row : table.rows) row.weight /= static_cast<double>(table.rows.size());
}

/// A sample of the steps may miss a rare stall, or overrate it. The ranks' totals are exact.
void match_exact_totals(TimeTable& table, const JobProfile& job) {
  std::vector<stats::ByPhase<double>> sampled(table.ranks.size());
  for (const Row& row : table.rows) {
    for (const Cell& cell : row.cells) {
      for (const auto& [phase, part] : stalls)
        sampled[cell.rank][phase] += row.weight * cell.record->phases[phase];
    }
  }
  const auto exact = [&](size_t rank, Phase phase) {
    return job.ranks[rank].phases[phase] * static_cast<double>(job.ranks[rank].steps) /
           static_cast<double>(job.steady_steps);
  };
  table.apply([&](Row& row) {
    for (Cell& cell : row.cells) {
      for (const auto& [phase, part] : stalls) {
        if (sampled[cell.rank][phase] > exact(cell.rank, phase))
          cell[part] *= static_cast<float>(exact(cell.rank, phase) / sampled[cell.rank][phase]);
      }
    }
  });
  table.unsampled.weight = 1;
  for (uint32_t rank = 0; rank < table.ranks.size(); ++rank) {
    Cell& missed = table.unsampled.cells.emplace_back(Cell{{rank}});
    for (const auto& [phase, part] : stalls)
      missed[part] = static_cast<float>(std::max(exact(rank, phase) - sampled[rank][phase], 0.0));
  }
}

/// Leaves each rank only the waiting that all have. A wait may also be unseen, as in compiled code:
/// a rank that takes as long as one whose host holds it up, with more work, was waiting for it.
void settle_waits(Row& row) {
  if (row.cells.empty()) return;
  const auto least_of = [&](Part part) {
    return std::ranges::min(row.cells, {}, [&](const Cell& cell) { return cell[part]; })[part];
  };
  const auto held_up = [](const Cell& cell) { return cell.total(Part::host_code); };
  const float transfer = least_of(Part::transfer);
  const double least_work = least_of(Part::model);
  for (Cell& cell : row.cells) cell[Part::transfer] = transfer;
  const Cell late = std::ranges::max(row.cells, {}, held_up);
  for (Cell& cell : row.cells) {
    const double unseen = std::min(cell[Part::model] - least_work, held_up(late) - held_up(cell));
    if (2 * std::abs(cell.total() - late.total()) < unseen)
      cell[Part::model] -= static_cast<float>(unseen);
  }
}

/// The largest share of a step that some rank's work has lost to estimates, and to a busy host.
double estimated_share(const TimeTable& table) {
  double most = 0;
  for (const TableRank& rank : table.ranks) {
    double share = (rank.mean[Part::no_cpu] + rank.mean[Part::gpu_idle]) / table.step_time;
    for (const auto& [part, stacks] : rank.stacks) {
      if (part != Part::host_code)
        share += std::min(stacks.total.seconds, rank.mean[part] / table.step_time);
    }
    most = std::max(most, share);
  }
  return most;
}

}  // namespace

TimeTable table_of(const Input& input) {
  TimeTable table;
  if (input.job.can_be_judged()) add_steps(table, input);
  table.least_difference = input.min_difference();
  if (table.rows.empty()) {
    table = {};
  } else {
    table.step_time = input.job.step_time;
    match_exact_totals(table, input.job);
    add_sampled_parts(table, input);
    table.least_difference += error_of_estimates * estimated_share(table);
  }
  add_captured_parts(table, gpu_uses(input.captures, input.collectives));
  table.apply(settle_waits);
  for (Row& row : table.rows) row.measured = row.time_on_idle_host();
  const double replayed = table.replay([](Row& row) { row.cells.clear(); }).total;
  table.step_time *= std::max(replayed, 1.0);
  return table;
}

}  // namespace profrun::analysis::rules
