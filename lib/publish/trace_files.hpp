#pragma once

#include <filesystem>

#include "report/reports.hpp"

/// The traces that a user names, which belong to no run.
namespace profrun::publish {

/// Replaces each folder by the traces in it. Of one that has none, the error says that it holds
/// `nothing`.
std::vector<std::filesystem::path> trace_files(const std::vector<std::string>& paths,
                                               const std::string& nothing);

struct ReadTraces {
  std::vector<report::TraceFile> traces;  ///< By rank, and then as they were named.
  std::vector<report::UnreadableFile> errors;
};

/// Says on stderr what cannot be read.
ReadTraces read_traces(const std::vector<std::filesystem::path>& files);

}  // namespace profrun::publish
