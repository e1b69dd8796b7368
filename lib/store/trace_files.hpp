#pragma once

#include <filesystem>
#include <string>

#include "protocol/scratch.hpp"
#include "store/secrets.hpp"
#include "trace/model.hpp"

/// Writes Chrome trace files into a run directory, gzipped if the target's name ends in ".gz".
namespace profrun::store {

void save_trace(const trace::Trace& trace, const std::filesystem::path& target,
                const Secrets& secrets);

/// Moves what an agent and torch.profiler recorded in a window from the scratch directory into one
/// file. Does nothing if that has been done, and throws if the trace is in neither place.
void save_agent_trace(const protocol::Scratch& scratch, const std::string& window_id,
                      const std::filesystem::path& target, const Secrets& secrets);

}  // namespace profrun::store
