#include "analysis/compare/run_digest.hpp"

#include "analysis/findings/rules.hpp"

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

}  // namespace

RunDigest::RunDigest(const stats::Run& run, const GpuOf& gpu_of)
    : id(run.header.run_id),
      ended_well(run.is_complete() && run.ending && run.ending->exit_code == 0),
      kernels(kernels_a_step(run, gpu_of)) {
  Diagnosis diagnosis = diagnose(run, gpu_of);
  findings = std::move(diagnosis.findings);
  time = diagnosis.time;
  JobProfile job(run);
  contention = rules::contention_cost(job);
  is_sampled = job.is_sampled;
  uses_gpu = job.uses_gpu;
  unsampled_time = job.step_time;
  for (const JobStep& step : job.steps) {
    const double weight = 1 / static_cast<double>(job.steps.size());
    unsampled_time -= weight * step.time();
    for (const StepRecord& record : step.records)
      unsampled.add(record, -weight / static_cast<double>(step.records.size()));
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
