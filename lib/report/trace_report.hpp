#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/trace/trace_analysis.hpp"

/// `profrun report TRACE...`: traces that belong to no run of ours.
namespace profrun::report {

struct TraceFile {
  std::string path;
  std::optional<int> rank;
  analysis::TraceAnalysis analysis;
};

/// The rank in a name such as "rank-3.json" or "rank_3_trace.json".
std::optional<int> rank_in_name(const std::string& name);

std::string traces_text(const std::vector<TraceFile>& traces);
std::string traces_markdown(const std::vector<TraceFile>& traces);

/// `errors` are the files that could not be read, and why.
std::string traces_json(const std::vector<TraceFile>& traces,
                        const std::vector<std::pair<std::string, std::string>>& errors);

}  // namespace profrun::report
