#pragma once

#include <optional>
#include <string>

#include "store/entries.hpp"

namespace profrun::cluster {

/// Where this node's ranks stand in the job, when profrun starts them.
struct Placement {
  int local_ranks = 1;
  int nodes = 1;
  int node_rank = 0;
  std::string master_addr = "127.0.0.1";
  std::optional<int> master_port;  ///< A free one, if none is given.
};

/// The options that say where this launcher stands in the job.
struct PlacementOptions {
  std::optional<int> local_ranks;
  std::optional<int> nodes;
  std::optional<int> node_rank;
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  bool is_standalone = false;  ///< One node, whatever a scheduler says.
  bool has_output = false;     ///< The user has named the run directory.
};

/// Fills in the header's ranks, launchers and run id. Gives none for a command that is run once, as
/// it is. Throws std::invalid_argument.
std::optional<Placement> place_job(const PlacementOptions& options, store::Header& header);

}  // namespace profrun::cluster
