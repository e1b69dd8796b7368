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

/// A port that all tasks of one job agree on, and that two jobs are unlikely to share.
int port_for(const std::string& run_id) {
  // Below the ports that the kernel hands out by itself.
  unsigned hash = 0;
  for (const char c : run_id) hash = (hash * 131 + static_cast<unsigned char>(c)) % 12007;
  return 20000 + static_cast<int>(hash);
}

bool is_loopback(const std::string& address) {
  return address == "localhost" || address.starts_with("127.");
}

[[noreturn]] void refuse_to_train_alone(const std::string& evidence) {
  throw std::invalid_argument(
      evidence +
      " make this node a part of a larger job, but do not give its place there. Give --nnodes and "
      "--node-rank, or run torchrun as the command; for a job of this node alone, add "
      "--standalone");
}

/// The scheduler that places the nodes of a job whose ranks profrun starts. Each task counts as
/// one.
std::optional<Peers> scheduler_of_nodes(const PlacementOptions& options) {
  if (options.is_standalone) return std::nullopt;
  const std::optional<Peers> tasks = task_peers();
  const std::optional<Peers> nodes = node_peers();
  if (tasks && nodes && !nodes->may_be_more && !(options.nodes && options.node_rank) &&
      ((!tasks->may_be_more && tasks->count != nodes->count) ||
       (nodes->index && tasks->index != nodes->index))) {
    throw std::invalid_argument(fmt::format("{} contradict {}; give --nnodes and --node-rank",
                                            nodes->evidence, tasks->evidence));
  }
  if (tasks || nodes) return tasks && !(tasks->may_be_more && nodes) ? tasks : nodes;

  // These two may number nodes or ranks, and jobs that train apart have them too.
  std::optional<Peers> numbered = rendezvous_peers();
  if (!numbered) numbered = indexed_job_peers();
  if (!numbered) return std::nullopt;
  const std::optional<std::string> master = sys::environment("MASTER_ADDR");
  const bool describes_this_node = is_loopback(master.value_or("")) && numbered->index == 0 &&
                                   numbered->count == options.local_ranks;
  if (!options.nodes && (!master || describes_this_node)) return std::nullopt;
  numbered->may_be_more = true;
  numbered->run_id.clear();
  return numbered;
}

/// Options win over what a scheduler says.
Placement placement_of(const PlacementOptions& options, const std::optional<Peers>& peers) {
  if (peers && !options.nodes && (peers->may_be_more || !(peers->index || options.node_rank)))
    refuse_to_train_alone(peers->evidence);
  Placement place{.local_ranks = options.local_ranks.value_or(1),
                  .nodes = options.nodes.value_or(peers ? peers->count : 1),
                  .master_port = options.master_port};
  const Peers scheduled =
      peers && place.nodes > 1 && (peers->count == place.nodes || peers->may_be_more) ? *peers
                                                                                      : Peers{};
  const std::optional<int> node_rank = options.node_rank ? options.node_rank : scheduled.index;
  place.node_rank = node_rank.value_or(0);
  if (place.node_rank >= place.nodes) {
    throw std::invalid_argument(
        fmt::format("--node-rank {}{} must be below --nnodes {}", place.node_rank,
                    options.node_rank ? "" : ", from " + scheduled.evidence + ",", place.nodes));
  }
  if (int64_t{place.nodes} * place.local_ranks > protocol::rank_limit) {
    throw std::invalid_argument("a job can have at most 1048576 ranks");
  }
  place.master_addr = options.master_addr.value_or(place.master_addr);
  if (place.nodes == 1) return place;

  const bool is_scheduled = !scheduled.run_id.empty();
  std::optional<std::string> master = options.master_addr;
  if (!master) master = sys::environment("MASTER_ADDR");
  if (!master) master = scheduled.master_addr;
  if (!master && is_scheduled) master = first_node_of_tasks();
  if (!node_rank || !master) {
    throw std::invalid_argument(
        fmt::format("a job of {} nodes needs --node-rank and --master-addr", place.nodes));
  }
  place.master_addr = *master;
  const auto inherited = protocol::parse_whole(sys::environment("MASTER_PORT").value_or(""));
  place.master_port = place.master_port.value_or(static_cast<int>(inherited.value_or(
      scheduled.master_port.value_or(is_scheduled ? port_for(scheduled.run_id) : default_port))));
  return place;
}

/// For a job whose ranks profrun starts. Gives this launcher's peers.
Peers place_own_ranks(const PlacementOptions& options, store::Header& header, Placement& place) {
  if (options.is_standalone && options.nodes > 1)
    throw std::invalid_argument("--standalone is for one node; leave it or --nnodes out");
  const std::optional<Peers> peers = scheduler_of_nodes(options);
  place = placement_of(options, peers);
  std::vector<int>& ranks = header.pipe_ranks;
  ranks.resize(static_cast<size_t>(place.local_ranks));
  std::iota(ranks.begin(), ranks.end(), place.node_rank * place.local_ranks);
  return {place.nodes, false, place.node_rank,
          peers && !peers->run_id.empty()
              ? peers->run_id
              : rendezvous_id(place.master_addr, std::to_string(place.master_port.value_or(0)))};
}

/// For a command that is run once, as it is. Gives this launcher's peers.
Peers place_lone_command(const PlacementOptions& options, store::Header& header) {
  if (options.node_rank || options.master_addr || options.master_port) {
    throw std::invalid_argument(
        "--node-rank, --master-addr and --master-port need --nproc-per-node");
  }
  header.pipe_ranks = {protocol::rank_from_environment().value_or(0)};
  const std::optional<Peers> tasks = task_peers();
  const std::optional<Peers> of_command = command_peers(header.command);
  std::optional<Peers> ranks = of_command ? std::nullopt : rendezvous_peers();
  // A torchrun between the scheduler and us starts a launcher for each rank.
  if (ranks && sys::environment("LOCAL_RANK") && (!tasks || ranks->count > tasks->count)) {
    if (tasks) ranks->run_id = tasks->run_id;
    return *ranks;
  }
  if (tasks) return *tasks;
  std::optional<Peers> peers = of_command ? of_command : node_peers();
  if (peers && peers->may_run_on_first_node_only) {
    peers->count = 1;
    peers->may_be_more = true;
  }
  if (!peers) peers = ranks;
  if (peers) return *peers;
  // Nothing shows the others, as under JAX, so the user's names for the run have to.
  if (!header.run_id.empty()) return {.may_be_more = true};
  // Its index is not unique where a JobSet has several Jobs.
  const std::optional<Peers> pods = options.has_output ? indexed_job_peers() : std::nullopt;
  return pods ? Peers{.may_be_more = true, .run_id = pods->run_id} : Peers{};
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
  header.may_have_more_launchers = peers.may_be_more;
  header.launcher = peers.index;
  header.agrees_on_windows = peers.count > 1;
  if (header.run_id.empty())
    header.run_id = header.may_have_peers() ? peers.run_id : store::new_run_id();
  return place;
}

}  // namespace profrun::cluster
