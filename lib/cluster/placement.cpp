#include "cluster/placement.hpp"

#include <fmt/format.h>

#include <numeric>

#include "cluster/peers.hpp"
#include "protocol/rank_set.hpp"
#include "store/claim.hpp"
#include "sys/process.hpp"

namespace profrun::cluster {
namespace {

/// The same as torchrun's.
constexpr int default_port = 29500;

/// Options win over what a scheduler says. Under a scheduler, each task counts as a node.
Placement placement_of(const PlacementOptions& options, const std::optional<Peers>& tasks) {
  Placement place{.local_ranks = options.local_ranks.value_or(1),
                  .nodes = options.nodes.value_or(tasks ? tasks->count : 1),
                  .master_port = options.master_port};
  const bool is_scheduled = tasks && tasks->count == place.nodes;
  const std::optional<int> node_rank =
      options.node_rank || !is_scheduled ? options.node_rank : tasks->index;
  place.node_rank = node_rank.value_or(0);
  if (place.node_rank >= place.nodes) {
    throw std::invalid_argument(
        fmt::format("--node-rank {} must be below --nnodes {}", place.node_rank, place.nodes));
  }
  if (int64_t{place.nodes} * place.local_ranks > protocol::rank_limit) {
    throw std::invalid_argument("a job can have at most 1048576 ranks");
  }
  place.master_addr = options.master_addr.value_or(place.master_addr);
  if (place.nodes == 1) return place;

  std::optional<std::string> master = options.master_addr;
  if (!master) master = sys::environment("MASTER_ADDR");
  if (!master && is_scheduled) master = scheduler_master();
  if (!node_rank || !master) {
    throw std::invalid_argument(
        fmt::format("a job of {} nodes needs --node-rank and --master-addr", place.nodes));
  }
  place.master_addr = *master;
  const auto inherited = protocol::parse_whole(sys::environment("MASTER_PORT").value_or(""));
  place.master_port = place.master_port.value_or(
      static_cast<int>(inherited.value_or(is_scheduled ? port_for(tasks->run_id) : default_port)));
  return place;
}

/// For a job whose ranks profrun starts. Gives this launcher's peers.
Peers place_own_ranks(const PlacementOptions& options, store::Header& header, Placement& place) {
  if (options.is_standalone && options.nodes > 1)
    throw std::invalid_argument("--standalone is for one node; leave it or --nnodes out");
  const std::optional<Peers> tasks = options.is_standalone ? std::nullopt : scheduler_peers();
  place = placement_of(options, tasks);
  std::vector<int>& ranks = header.pipe_ranks;
  ranks.resize(static_cast<size_t>(place.local_ranks));
  std::iota(ranks.begin(), ranks.end(), place.node_rank * place.local_ranks);
  return {place.nodes, place.node_rank,
          tasks ? tasks->run_id
                : rendezvous_id(place.master_addr, std::to_string(place.master_port.value_or(0)))};
}

/// For a command that is run once, as it is. Gives this launcher's peers.
Peers place_lone_command(const PlacementOptions& options, store::Header& header) {
  if (options.node_rank || options.master_addr || options.master_port) {
    throw std::invalid_argument(
        "--node-rank, --master-addr and --master-port need --nproc-per-node");
  }
  header.pipe_ranks = {protocol::rank_from_environment().value_or(0)};
  const std::optional<Peers> tasks = scheduler_peers();
  // A torchrun between srun and us starts more launchers than there are tasks.
  if (auto ranks = rendezvous_peers();
      ranks && (!tasks || ranks->count > tasks->count) && !torchrun_peers(header.command)) {
    if (tasks) ranks->run_id = tasks->run_id;
    return *ranks;
  }
  return tasks.value_or(torchrun_peers(header.command).value_or(Peers{}));
}

}  // namespace

std::optional<Placement> place_job(const PlacementOptions& options, store::Header& header) {
  std::optional<Placement> place;
  header.spawned_ranks = options.local_ranks || options.nodes || options.is_standalone;
  const Peers peers = header.spawned_ranks ? place_own_ranks(options, header, place.emplace())
                                           : place_lone_command(options, header);
  // MPICH's mpiexec, which sets this, gives all nodes the variables of the one that it runs on.
  if (!sys::environment("MPI_LOCALNRANKS"))
    header.node = sys::environment("SLURMD_NODENAME").value_or("");
  header.launchers = peers.count;
  header.launcher = peers.index;
  header.agrees_on_windows = peers.count > 1;
  if (header.run_id.empty()) header.run_id = peers.count > 1 ? peers.run_id : store::new_run_id();
  return place;
}

}  // namespace profrun::cluster
