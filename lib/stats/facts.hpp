#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/event.hpp"

namespace profrun::stats {

/// What a rank's agent has said of its process. A flag is 0 or 1.
struct Facts {
  using Fact = std::optional<double>;

  Fact threads;  ///< torch's, within an operator.
  Fact cores;    ///< Those that the process may run on.
  Fact loader_workers;
  Fact persistent_workers;
  Fact explicit_collections;  ///< Calls of gc.collect() since training began.
  Fact anomaly_detection;
  Fact launch_blocking;
  Fact distributed_debug;
  Fact gpu_allocated_bytes;  ///< These three are of torch's allocator.
  Fact gpu_peak_allocated_bytes;
  Fact gpu_peak_reserved_bytes;
  Fact collectives_per_second;  ///< These two come only at an orderly end.
  Fact collective_bytes_per_second;
  Fact final_checkpoint_seconds;  ///< Saving after the last step, at an orderly end too.
  Fact restored_steps;  ///< What an optimizer counted whose state was loaded before the first step.
  Fact data_replicas;   ///< How many batches like this rank's make up a global one.
  Fact flops_per_token;    ///< This rank's, for each token of its batch.
  Fact pace_omits_saving;  ///< The framework leaves checkpoints out of its step times and rates.
  Fact has_one_channel;    ///< CUDA_DEVICE_MAX_CONNECTIONS is 1, so most phases have no GPU time.
  Fact trained_set;        ///< How often the number of parameters that are trained has changed.
  Fact pipeline_stages;
  Fact micro_batches;  ///< In a step of the pipeline.
  Fact runs_on_jax;
  Fact device_is_cpu;  ///< Its steps are timed as a device's, though they run on the CPU.
  std::string gpu_name;
  std::string versions;           ///< As in "Python 3.12.1 torch 2.9.0".
  std::string precision;          ///< Of the matrix products: "bf16", "fp16", "tf32" or "fp32".
  std::string tokens_counted_by;  ///< A framework's name. Empty for the embedding's count.
  std::string
      flops_counted_by;        ///< A framework's name. Empty for the estimate from the parameters.
  std::string latest_metrics;  ///< Those that the framework prints without averaging, with commas.
  std::string pace_metric;     ///< The metric in which the framework gives its own step time.

  void add(const protocol::Facts& event);
  PROFRUN_FIELDS(threads, cores, loader_workers, persistent_workers, explicit_collections,
                 anomaly_detection, launch_blocking, distributed_debug, gpu_allocated_bytes,
                 gpu_peak_allocated_bytes, gpu_peak_reserved_bytes, collectives_per_second,
                 collective_bytes_per_second, final_checkpoint_seconds, restored_steps,
                 data_replicas, flops_per_token, pace_omits_saving, has_one_channel, trained_set,
                 pipeline_stages, micro_batches, runs_on_jax, device_is_cpu, gpu_name, versions,
                 precision, tokens_counted_by, flops_counted_by, latest_metrics, pace_metric)
};

}  // namespace profrun::stats
