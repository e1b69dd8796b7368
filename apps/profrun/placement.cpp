#include "placement.hpp"

#include <fmt/format.h>

#include <numeric>

#include "capture/probe.hpp"
#include "protocol/rank_set.hpp"

namespace profrun::app {
namespace {

/// torchrun's.
constexpr int default_port = 29500;

launch::Placement placement_of(const PlacementOptions& options) {
  launch::Placement place{.local_ranks = options.local_ranks.value_or(1),
                          .nodes = options.nodes.value_or(1),
                          .node_rank = options.node_rank.value_or(0),
                          .master_port = options.master_port};
  if (options.master_addr) place.master_addr = *options.master_addr;
  if (place.node_rank >= place.nodes) {
    throw std::invalid_argument(
        fmt::format("--node-rank {} must be below --nnodes {}", place.node_rank, place.nodes));
  }
  if (int64_t{place.nodes} * place.local_ranks > protocol::rank_limit) {
    throw std::invalid_argument("a job can have at most 1048576 ranks");
  }
  if (place.nodes == 1) return place;
  if (!options.node_rank || !options.master_addr) {
    throw std::invalid_argument(
        fmt::format("--nnodes {} needs --node-rank and --master-addr", place.nodes));
  }
  place.master_port = place.master_port.value_or(default_port);
  return place;
}

}  // namespace

void place_job(const PlacementOptions& options, launch::Job& job) {
  run::Header& header = job.header;
  if (header.run_id.empty()) header.run_id = run::new_run_id();
  header.spawned_ranks = options.local_ranks || options.nodes;
  if (!header.spawned_ranks) {
    if (options.node_rank || options.master_addr || options.master_port) {
      throw std::invalid_argument(
          "--node-rank, --master-addr and --master-port need --nproc-per-node");
    }
    header.pipe_ranks = {protocol::rank_from_environment().value_or(0)};
    return;
  }
  const launch::Placement& place = job.placement.emplace(placement_of(options));
  header.pipe_ranks.resize(static_cast<size_t>(place.local_ranks));
  std::iota(header.pipe_ranks.begin(), header.pipe_ranks.end(),
            place.node_rank * place.local_ranks);
}

int gpus_to_use() {
  try {
    const auto count = static_cast<int>(capture::probe_driver().gpus.size());
    if (count == 0) throw std::runtime_error("the driver lists none");
    return count;
  } catch (const std::runtime_error& error) {
    throw std::invalid_argument(
        fmt::format("no GPU was found: {}; give a number instead", error.what()));
  }
}

}  // namespace profrun::app
