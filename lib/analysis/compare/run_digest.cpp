#include "analysis/compare/run_digest.hpp"

#include <fmt/format.h>

#include <sstream>

#include "sys/text.hpp"

namespace profrun::analysis {
namespace {

std::map<std::string, double> kernels_a_step(const stats::Run& run, const GpuOf& gpu_of) {
  std::map<std::string, double> kernels;
  int64_t steps = 0;
  for (const auto& [number, rank] : run.ranks) {
    for (const stats::Window& window : rank.windows) {
      const GpuBreakdown* gpu = window.end() > window.start() ? gpu_of(window) : nullptr;
      if (gpu == nullptr) continue;
      steps += window.end() - window.start();
      for (const WorkRow& kernel : gpu->kernels)
        kernels[kernel.name] += Seconds(kernel.total).count();
    }
  }
  for (auto& [name, time] : kernels) time /= static_cast<double>(steps);
  return kernels;
}

/// For each of the profile's ranks: whether its host has more of the job's own threads and workers
/// than cores.
std::vector<bool> crowded_ranks(const stats::Run& run, const JobProfile& job) {
  std::map<std::string_view, double> ranks_by_host;
  for (const auto& [number, rank] : run.ranks) ++ranks_by_host[rank.host];
  std::vector<bool> are_crowded;
  for (const RankProfile& profile : job.ranks) {
    const stats::Rank& rank = run.ranks.at(profile.rank);
    const double busy = rank.facts.loader_workers.value_or(0) +
                        (rank.trains_on_gpu() ? 1 : rank.facts.threads.value_or(1));
    are_crowded.push_back(busy > 1 &&
                          busy * ranks_by_host[rank.host] > rank.usable_cores().value_or(INFINITY));
  }
  return are_crowded;
}

std::map<std::string, std::string> settings_of(const stats::Run& run) {
  std::map<std::string, std::string> settings = {
      {"the command", sys::shell_words(run.header.command)},
      {"the ranks", std::to_string(run.ranks.size())}};
  if (run.ranks.empty()) return settings;
  const stats::Rank& rank = run.ranks.begin()->second;
  const stats::Facts& facts = rank.facts;
  for (const auto& [name, fact] : {std::pair{"num_workers", facts.loader_workers},
                                   {"torch's threads", facts.threads},
                                   {"the cores", rank.usable_cores()},
                                   {"the micro-batches", facts.micro_batches}}) {
    if (fact) settings[name] = fmt::format("{}", *fact);
  }
  if (facts.loader_workers > 0)
    settings["persistent_workers"] = facts.persistent_workers == 1 ? "True" : "False";
  for (const auto& [name, text] :
       {std::pair{"the GPU", facts.gpu_name}, {"the precision", facts.precision}}) {
    if (!text.empty()) settings[name] = text;
  }
  std::istringstream versions(facts.versions);
  for (std::string package, version; versions >> package >> version;) settings[package] = version;
  if (const stats::StageStats* fit = rank.stage(protocol::Stage::fit);
      fit != nullptr && fit->largest_batch > 0)
    settings["the batch size"] = std::to_string(fit->largest_batch);
  return settings;
}

}  // namespace

RunDigest::RunDigest(const stats::Run& run, const GpuOf& gpu_of)
    : id(run.header.run_id),
      ended_well(run.is_complete() && run.ending && run.ending->exit_code == 0),
      kernels(kernels_a_step(run, gpu_of)) {
  Diagnosis diagnosis = diagnose(run, gpu_of);
  findings = std::move(diagnosis.findings);
  time = diagnosis.time;
  JobProfile job(run);
  // What the job's own threads cost each other is a part of its speed.
  const std::vector<bool> are_crowded = crowded_ranks(run, job);
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (job.step_time > 0 && !are_crowded[rank])
      contention = std::max(contention, job.ranks[rank].contended / job.step_time);
  }
  for (JobStep& step : job.steps) {
    for (size_t index = 0; StepRecord & record : step.copy_records()) {
      if (are_crowded[step.ranks[index++].rank]) record.queued = 0;
    }
  }
  settings = settings_of(run);
  is_sampled = job.is_sampled;
  uses_gpu = job.uses_gpu;
  unsampled_time = job.step_time;
  for (const JobStep& step : job.steps) {
    const double weight = 1 / static_cast<double>(job.steps.size());
    unsampled_time -= weight * step.time;
    for (const RankStep& each : step.ranks)
      unsampled.add(*each.record, -weight / static_cast<double>(step.ranks.size()));
  }
  double records = 0;
  for (const RankProfile& rank : job.ranks) records += static_cast<double>(rank.steps);
  for (const RankProfile& rank : job.ranks) {
    unsampled.add(rank, static_cast<double>(rank.steps) / records);
    ranks.push_back(rank.rank);
    cpu_shares.push_back(rank.cpu_share);
    for (const auto& [name, range] : rank.stats->ranges) {
      if (protocol::from_name<Phase>(name) || rank.stats->host_times) continue;
      ranges[name] += rank.range(name) / static_cast<double>(job.ranks.size());
    }
  }
  steps = std::move(job.steps);
}

}  // namespace profrun::analysis
