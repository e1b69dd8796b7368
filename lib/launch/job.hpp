#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "cluster/placement.hpp"
#include "progress/interval.hpp"
#include "store/claim.hpp"
#include "store/secrets.hpp"

namespace profrun::launch {

struct Job {
  store::Header header;
  std::vector<std::string> command;  ///< As it is run. Only the header's masked copy is written.
  store::Secrets secrets;
  std::filesystem::path program;                ///< What the command's first word resolves to.
  std::optional<cluster::Placement> placement;  ///< Without one, the command is run once, as it is.
  std::filesystem::path python_path;  ///< Holds the profrun package and its sitecustomize.
  std::filesystem::path agent_library;
  std::optional<std::chrono::duration<double>> shutdown_timeout;
  std::optional<std::chrono::duration<double>> hang_timeout;
  std::optional<std::chrono::duration<double>> start_timeout;
  std::optional<double> sample_rate;  ///< As in Monitor.
  progress::Options progress;
  /// The run directory is copied to a bucket, and its disk may go before the job ends.
  bool is_uploaded = false;
};

inline constexpr int exit_hang = 124;
inline constexpr int exit_cannot_set_up = 125;
inline constexpr int exit_cannot_run = 126;
inline constexpr int exit_not_found = 127;

struct Outcome {
  int exit_code = 0;  ///< profrun's own.
  int sigterms = 0;   ///< How many the launcher has had.
};

/// Runs the job to its end. Throws if it cannot be set up.
Outcome launch(Job job, const store::Claim& claim);

}  // namespace profrun::launch
