#include "stats/snapshot/detail.hpp"

#include <algorithm>

namespace profrun::stats {
namespace {

constexpr size_t max_notes = 1000;

Detail within(int64_t records, int64_t ranks, int64_t least, int64_t most) {
  return {static_cast<size_t>(std::clamp(records / std::max<int64_t>(ranks, 1), least, most))};
}

void add_series(ByName<Series>& all, const ByName<Series>& more) {
  for (const auto& [name, series] : more) {
    if (all.find(name) != nullptr || all.size() < Run::max_charted_metrics) all[name] += series;
  }
}

void thin_charts(Rank& rank, Detail detail) {
  for (auto& [stage, stats] : rank.stages) {
    stats.time_series.thin(detail.steps);
    stats.busy_series.thin(detail.steps);
    for (Lap& lap : stats.laps) lap.loss.thin(detail.steps);
  }
  MemoryStats& memory = rank.memory;
  for (Trend* trend :
       {&memory.resident, &memory.workers, &memory.descriptors, &memory.gpu_allocated})
    trend->thin(std::max<size_t>(detail.steps / 2, 24));
}

void thin_shared_stats(Run& run, Detail detail) {
  if (detail.steps == Detail::all_steps) return;
  for (auto& [rank, table] : run.samples.ranks)
    table.thin(2 * detail.steps, static_cast<unsigned>(rank));
  run.samples.by_step.thin(2 * detail.steps);
  StackSamples without_unused_stacks;
  without_unused_stacks.add(run.samples);
  run.samples = std::move(without_unused_stacks);
  for (ByName<Series>* all : {&run.automatic_series, &run.own_series, &run.validation_series}) {
    for (const auto& [name, series] : *all) all->find(name)->thin(4 * detail.steps);
  }
}

}  // namespace

Detail Detail::for_reports(int64_t ranks) { return within(1 << 20, ranks, 64, all_steps); }

Detail Detail::for_status(int64_t ranks) { return within(1 << 18, ranks, 32, 256); }

Run thinned(const Run& run, Detail detail) {
  Run copy{.header = run.header, .disturbances = run.disturbances};
  add_shared_stats(copy, run);
  thin_shared_stats(copy, detail);
  for (const auto& [number, original] : run.ranks) {
    Rank& rank = copy.ranks.emplace(number, original).first->second;
    thin_charts(rank, detail);
    for (auto& [stage, stats] : rank.stages) {
      stats.times.thin(detail.steps, run.disturbances_of(stage));
      if (stats.host_times) stats.host_times->thin(detail.steps, run.disturbances_of(stage));
    }
  }
  return copy;
}

void freeze(Run& run, const Disturbances& of_job, Detail detail) {
  run.disturbances = of_job;
  for (auto& [number, rank] : run.ranks) {
    thin_charts(rank, detail);
    for (auto& [stage, stats] : rank.stages) {
      stats.times.freeze(detail.steps, run.disturbances_of(stage));
      // No rule reads the sample of the host's times.
      if (stats.host_times) stats.host_times->freeze(1, run.disturbances_of(stage));
    }
  }
}

void add_shared_stats(Run& job, const Run& launcher) {
  job.slow_spells.insert(job.slow_spells.end(), launcher.slow_spells.begin(),
                         launcher.slow_spells.end());
  add_series(job.automatic_series, launcher.automatic_series);
  add_series(job.own_series, launcher.own_series);
  add_series(job.validation_series, launcher.validation_series);
  job.samples.add(launcher.samples);
  for (const auto& [text, ranks] : launcher.notes) {
    if (job.notes.find(text) != nullptr || job.notes.size() < max_notes)
      job.notes[text].insert(ranks.begin(), ranks.end());
  }
  if (!launcher.idle_cause.empty()) job.idle_cause = launcher.idle_cause;
  job.unknown_events += launcher.unknown_events;
  for (const std::string& name : launcher.unknown_names) {
    if (job.unknown_names.size() < Run::max_unknown_names) job.unknown_names.insert(name);
  }
  job.capture_stalls.add(launcher.capture_stalls);
  job.has_orders_at_once |= launcher.has_orders_at_once;
  job.has_separate_trainings |= launcher.has_separate_trainings;
  job.world_size = std::max(job.world_size, launcher.world_size);
}

}  // namespace profrun::stats
