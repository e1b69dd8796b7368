#pragma once

#include <optional>
#include <string>
#include <vector>

/// Recognizes that this launcher is one of several, which something else has placed.
namespace profrun::cluster {

struct Peers {
  int count = 1;
  std::optional<int> index;  ///< Unknown where a rendezvous hands out the places.
  std::string run_id;        ///< The same for all launchers of the job.
};

/// The other launchers under srun or mpirun, if there is more than one task.
std::optional<Peers> scheduler_peers();
/// The other launchers, if torchrun or its like has started profrun as one rank.
std::optional<Peers> rendezvous_peers();
/// The other launchers, if the command is a torchrun of several nodes.
std::optional<Peers> torchrun_peers(const std::vector<std::string>& command);

std::string rendezvous_id(const std::string& address, const std::string& port);

/// The address of the scheduler's first node, if the scheduler names one.
std::optional<std::string> scheduler_master();
/// A port that all tasks of one job agree on, and that two jobs are unlikely to share.
int port_for(const std::string& run_id);

}  // namespace profrun::cluster
