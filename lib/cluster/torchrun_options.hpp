#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace profrun::cluster {

/// The options of a torchrun in the command, read as torchrun reads them: by a unique prefix too,
/// and from the PET_* variables. The names are like "--node-rank", and a flag that is set has the
/// value "1". None if the command has no torchrun.
std::optional<std::map<std::string, std::string>> torchrun_options(
    const std::vector<std::string>& command);

/// For a word such as "--max_restarts=3".
bool is_torchrun_option(const std::string& word);

}  // namespace profrun::cluster
