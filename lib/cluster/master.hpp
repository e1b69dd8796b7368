#pragma once

#include <optional>
#include <string>

/// Where the ranks meet, if neither an option nor a variable says so.
namespace profrun::cluster {

/// The address of the node of the first task, if the batch system names one.
std::optional<std::string> first_node_of_tasks();
/// A port that all tasks of one job agree on, and that two jobs are unlikely to share.
int port_for(const std::string& run_id);

}  // namespace profrun::cluster
