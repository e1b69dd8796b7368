#pragma once

#include <optional>

#include "arguments.hpp"
#include "launch/job.hpp"

namespace profrun::app {

struct RunOptions {
  launch::Job job;
  std::optional<std::string> output;
};

/// None if it has printed the help or the version.
std::optional<RunOptions> parse_run_options(const Words& words);

}  // namespace profrun::app
