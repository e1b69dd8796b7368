#pragma once

#include <optional>
#include <string>
#include <vector>

/// Recognizes that this launcher is one of several, which something else has placed.
namespace profrun::app {

struct Peers {
  int count = 1;
  std::optional<int> index;  ///< Unknown where a rendezvous hands out the places.
  std::string run_id;        ///< The same for all of them.
};

/// Under srun or mpirun, with more than one task.
std::optional<Peers> scheduler_peers();
/// As one rank of a torchrun or its like.
std::optional<Peers> rendezvous_peers();
/// Around a torchrun of several nodes.
std::optional<Peers> torchrun_peers(const std::vector<std::string>& command);

std::string rendezvous_id(const std::string& address, const std::string& port);

/// The address of the scheduler's first node, if it says.
std::optional<std::string> scheduler_master();
/// A port that all tasks of one job agree on, and that two jobs are unlikely to share.
int port_for(const std::string& run_id);

/// The first host of a Slurm list such as "gpu[03-05,9],login1".
std::string first_host(const std::string& list);

}  // namespace profrun::app
