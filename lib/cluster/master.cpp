#include "cluster/master.hpp"

#include <algorithm>
#include <sstream>

#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::cluster {
namespace {

using sys::environment;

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

/// A node's name in Slurm need not be a host name.
std::string address_of_slurm_node(const std::string& name) {
  const auto scontrol = sys::find_program("scontrol");
  std::istringstream facts(scontrol ? sys::run_command({*scontrol, "show", "node", name}).output
                                    : "");
  for (std::string fact; facts >> fact;) {
    if (fact.starts_with("NodeAddr=")) return fact.substr(fact.find('=') + 1);
  }
  return name;
}

}  // namespace

std::optional<std::string> first_node_of_tasks() {
  bool is_mpi = false;
  for (const auto& [local, all] : {std::pair{"OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE"},
                                   {"MPI_LOCALNRANKS", "PMI_SIZE"}}) {
    if (environment(local) && environment(local) == environment(all)) return "127.0.0.1";
    is_mpi = is_mpi || environment(local);
  }
  // MPI's step has only its daemons.
  if (const auto nodes = environment(is_mpi ? "SLURM_JOB_NODELIST" : "SLURM_STEP_NODELIST"))
    return address_of_slurm_node(first_host(*nodes));
  // Under jsrun, LSF's first host is the launch node, which has no task.
  std::istringstream hosts(environment("JSM_NAMESPACE_RANK")
                               ? ""
                               : sys::read_file(environment("PBS_NODEFILE").value_or(""))
                                     .value_or(environment("LSB_MCPU_HOSTS").value_or("")));
  std::string host;
  return hosts >> host ? std::optional(host) : std::nullopt;
}

int port_for(const std::string& run_id) {
  // Below the ports that the kernel hands out by itself.
  unsigned hash = 0;
  for (const char c : run_id) hash = (hash * 131 + static_cast<unsigned char>(c)) % 12007;
  return 20000 + static_cast<int>(hash);
}

}  // namespace profrun::cluster
