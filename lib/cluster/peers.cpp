#include "cluster/peers.hpp"

#include <algorithm>
#include <cctype>
#include <map>
#include <sstream>

#include "cluster/torchrun_options.hpp"
#include "protocol/event.hpp"
#include "protocol/rank_set.hpp"
#include "store/directory.hpp"
#include "sys/process.hpp"

namespace profrun::cluster {
namespace {

using sys::environment;

std::optional<int> count_in(const std::optional<std::string>& text) {
  const auto number = protocol::parse_whole(text.value_or(""));
  const bool valid = number && *number >= 0 && *number <= protocol::rank_limit;
  return valid ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::string as_file_name(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.'; }, '-');
  return text.substr(0, 120);
}

std::optional<Peers> peers_from(const char* size, const char* rank, const std::string& run_id) {
  const auto count = count_in(environment(size));
  const auto index = count_in(environment(rank));
  if (!count || !index || *count < 2 || *index >= *count) return std::nullopt;
  return Peers{*count, index, as_file_name(run_id)};
}

std::optional<Peers> slurm_peers() {
  // A batch script and salloc's shell have the job's size too, but run once, in no numbered step.
  const auto step = count_in(environment("SLURM_STEP_ID"));
  const auto job = environment("SLURM_JOB_ID");
  if (!step || !job) return std::nullopt;
  const auto restarts = environment("SLURM_RESTART_COUNT");
  // Under srun --preserve-env, SLURM_NTASKS is the allocation's.
  return peers_from(
      environment("SLURM_STEP_NUM_TASKS") ? "SLURM_STEP_NUM_TASKS" : "SLURM_NTASKS", "SLURM_PROCID",
      "slurm-" + *job + "." + std::to_string(*step) + (restarts ? "-restart-" + *restarts : ""));
}

/// The first host of a Slurm list such as "gpu[03-05,9],login1".
std::string first_host(const std::string& list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ','; ++at) {
    if (list[at] != '[') {
      host += list[at];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = std::min(list.find(']', at), list.size());
  }
  return host;
}

}  // namespace

std::optional<Peers> scheduler_peers() {
  // mpirun inside an allocation starts its own daemons with srun, so MPI's variables come first.
  const auto job =
      environment("PMIX_NAMESPACE").value_or(environment("OMPI_MCA_ess_base_jobid").value_or(""));
  if (auto mpi = peers_from("OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", "mpi-" + job))
    return mpi;
  if (auto slurm = slurm_peers()) return slurm;
  return peers_from("PMI_SIZE", "PMI_RANK", "mpi-" + environment("PMI_KVSNAME").value_or("job"));
}

std::optional<Peers> rendezvous_peers() {
  const auto restarts = count_in(environment("TORCHELASTIC_RESTART_COUNT")).value_or(0);
  return peers_from("WORLD_SIZE", "RANK",
                    rendezvous_id(environment("MASTER_ADDR").value_or(""),
                                  environment("MASTER_PORT").value_or("")) +
                        (restarts > 0 ? "-restart-" + std::to_string(restarts) : ""));
}

std::optional<Peers> torchrun_peers(const std::vector<std::string>& command) {
  auto options = torchrun_options(command).value_or(std::map<std::string, std::string>());
  if (count_in(options["--standalone"]) > 0) return std::nullopt;
  // An elastic job, with MIN:MAX nodes, has at least the first number.
  const std::string nodes = options["--nnodes"];
  const auto count = count_in(nodes.substr(0, nodes.find(':')));
  if (!count || *count < 2) return std::nullopt;
  const std::string endpoint = options["--rdzv-endpoint"];
  const bool is_static = options["--rdzv-backend"].empty() || options["--rdzv-backend"] == "static";
  return Peers{*count,
               is_static ? count_in(options["--node-rank"]).value_or(0) : std::optional<int>(),
               endpoint.empty() ? rendezvous_id(options["--master-addr"], options["--master-port"])
                                : rendezvous_id(endpoint, options["--rdzv-id"])};
}

std::string rendezvous_id(const std::string& address, const std::string& port) {
  return as_file_name(store::rendezvous_prefix + address + (port.empty() ? "" : "-" + port));
}

std::optional<std::string> scheduler_master() {
  const auto local_size = environment("OMPI_COMM_WORLD_LOCAL_SIZE");
  if (local_size && local_size == environment("OMPI_COMM_WORLD_SIZE")) return "127.0.0.1";
  const auto nodes = environment(local_size ? "SLURM_JOB_NODELIST" : "SLURM_STEP_NODELIST");
  if (!nodes) return std::nullopt;
  // A node's name need not be a host name.
  std::string name = first_host(*nodes);
  const auto scontrol = sys::find_program("scontrol");
  std::istringstream facts(scontrol ? sys::run_command({*scontrol, "show", "node", name}).output
                                    : "");
  for (std::string fact; facts >> fact;) {
    if (fact.starts_with("NodeAddr=")) return fact.substr(fact.find('=') + 1);
  }
  return name;
}

int port_for(const std::string& run_id) {
  // Below the ports that the kernel hands out by itself.
  unsigned hash = 0;
  for (const char c : run_id) hash = (hash * 131 + static_cast<unsigned char>(c)) % 12007;
  return 20000 + static_cast<int>(hash);
}

}  // namespace profrun::cluster
