#pragma once

#include <optional>
#include <string>
#include <vector>

/// Recognizes that this launcher is one of several, which something else has placed. Each function
/// throws std::invalid_argument if the variables of one scheduler contradict each other.
namespace profrun::cluster {

struct Peers {
  int count = 1;             ///< With `may_be_more`, only the least that there are.
  bool may_be_more = false;  ///< The job is elastic, or its scheduler gives no count.
  std::optional<int> index;  ///< Unknown where a rendezvous hands out the places.
  std::string run_id;        ///< The same for all launchers of the job.
  std::string evidence;      ///< The variables that say so, as in "RANK=1 and WORLD_SIZE=2".
  std::optional<std::string> master_addr;
  std::optional<int> master_port;
  bool may_run_on_first_node_only = false;  ///< As is usual for Ray, whose head starts the rest.
};

/// From the innermost scheduler that starts profrun once for each task, such as srun or mpirun.
std::optional<Peers> task_peers();
/// From a platform that runs the same command on each node, such as Kubeflow.
std::optional<Peers> node_peers();
/// From RANK and WORLD_SIZE.
std::optional<Peers> rendezvous_peers();
/// From the options of a torchrun or an accelerate in the command, which may say that it is alone.
std::optional<Peers> command_peers(const std::vector<std::string>& command);
/// From Kubernetes' Indexed Job, on which JobSet is built. Its pods may also train apart.
std::optional<Peers> indexed_job_peers();

/// The address of the node of the first task, if the batch system names one.
std::optional<std::string> first_node_of_tasks();
std::string rendezvous_id(const std::string& address, const std::string& port);

}  // namespace profrun::cluster
