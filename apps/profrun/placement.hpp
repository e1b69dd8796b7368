#pragma once

#include <optional>
#include <string>

#include "launch/job.hpp"

namespace profrun::app {

/// The options that say where this launcher stands in the job.
struct PlacementOptions {
  std::optional<int> local_ranks;
  std::optional<int> nodes;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  bool is_standalone = false;  ///< One node, whatever a scheduler says.
};

/// Fills in the job's placement, ranks and run id. Throws std::invalid_argument.
void place_job(const PlacementOptions& options, launch::Job& job);

/// For `--nproc-per-node gpu`. Throws std::invalid_argument if there is none.
int gpus_to_use();

}  // namespace profrun::app
