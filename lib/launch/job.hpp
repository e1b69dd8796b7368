#pragma once

#include <chrono>
#include <filesystem>
#include <optional>
#include <string>

#include "analysis/rank_status.hpp"
#include "stats/observer.hpp"
#include "stats/run.hpp"
#include "store/claim.hpp"
#include "store/secrets.hpp"

namespace profrun::launch {

/// Where this node's ranks stand in the job, when profrun starts them.
struct Placement {
  int local_ranks = 1;
  int nodes = 1;
  int node_rank = 0;
  std::string master_addr = "127.0.0.1";
  std::optional<int> master_port;  ///< A free one, if none is given.
};

struct Job {
  store::Header header;
  std::vector<std::string> command;  ///< As it is run. Only the header's masked copy is written.
  store::Secrets secrets;
  std::filesystem::path program;       ///< What the command's first word resolves to.
  std::optional<Placement> placement;  ///< Without one, the command is run once, as it is.
  std::filesystem::path python_path;   ///< Holds the profrun package and its sitecustomize.
  std::filesystem::path agent_library;
  std::optional<std::chrono::duration<double>> shutdown_timeout;
  std::optional<std::chrono::duration<double>> hang_timeout;
  std::optional<std::chrono::duration<double>> start_timeout;
  std::optional<double> sample_rate;  ///< As in Monitor.
  /// Whether SIGTERM has the reports written at once, since the disk may go before the job ends.
  bool publishes_on_stop = false;
};

/// Turns a run into words and files. The launcher decides when, and in which process.
class Reporter {
 public:
  virtual ~Reporter() = default;

  /// The sink that gathers the progress lines.
  virtual stats::Observer& progress_lines() = 0;
  /// The progress lines that are ready; at the end, all that are left.
  virtual std::string take_progress(bool at_end) = 0;
  virtual std::string status(const stats::Run& run) = 0;
  virtual std::vector<analysis::RankStatus> rank_statuses(const stats::Run& run) = 0;
  virtual std::string describe(const stats::SlowSpell& spell) = 0;

  /// Writes the reports while the job runs on. Neither this nor conclude() throws.
  virtual void publish(const stats::Run& run) = 0;
  /// Writes the last reports, and prints the summary. Gives the exit status of a failed gate, or 0.
  virtual int conclude(const stats::Run& run, bool journal_is_whole) = 0;
};

inline constexpr int exit_hang = 124;
inline constexpr int exit_cannot_set_up = 125;
inline constexpr int exit_cannot_run = 126;
inline constexpr int exit_not_found = 127;

/// Runs the job to its end, and gives profrun's exit status. Throws if it cannot be set up.
int launch(Job job, const store::Claim& claim, Reporter& reporter);

}  // namespace profrun::launch
