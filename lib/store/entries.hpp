#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "protocol/control_page.hpp"
#include "protocol/settings.hpp"
#include "store/failure.hpp"
#include "store/readings.hpp"
#include "store/record.hpp"

/// What the launcher itself puts into the journal. These never pass through a pipe.
namespace profrun::store {

/// The first entry of every journal.
struct Header {
  std::string run_id;
  std::vector<std::string> command;  ///< Its secrets are masked.
  std::string host;
  std::string node;  ///< Slurm's name for the host, if it has one.
  std::string scratch;
  Time started{};
  std::string filename = "profile";
  bool gzip = true;
  bool adapters = true;
  protocol::Settings settings;
  std::vector<int> pipe_ranks = {0};     ///< The rank of each pipe's events that name none.
  bool spawned_ranks = false;            ///< Whether --nproc-per-node started the ranks.
  int launchers = 1;                     ///< The number of launchers in the whole job.
  bool may_have_more_launchers = false;  ///< Their number is unknown, and `launchers` is the least.
  std::optional<int> launcher;           ///< This launcher's index, if it is known.
  /// The file names of the journals whose launchers had ended, and whose place this one has taken.
  std::vector<std::string> replaces;
  /// The launchers choose one step for a window that --capture-slow or a time asks for.
  bool agrees_on_windows = false;
  std::optional<double> capture_slow;
  bool exit_after_window = false;
  bool strict = false;
  std::vector<std::string> fail_if;

  [[nodiscard]] bool may_have_peers() const { return launchers > 1 || may_have_more_launchers; }
  /// What keeps the names of this launcher's traces and logs apart from those of its earlier lives.
  [[nodiscard]] std::string life_suffix() const {
    return replaces.empty() ? "" : ".life-" + std::to_string(replaces.size() + 1);
  }
  static constexpr std::string_view tag = "header";
  PROFRUN_FIELDS(run_id, command, host, node, scratch, started, filename, gzip, adapters, settings,
                 pipe_ranks, spawned_ranks, launchers, may_have_more_launchers, launcher, replaces,
                 agrees_on_windows, capture_slow, exit_after_window, strict, fail_if)
};

/// The last entry.
struct Ending {
  int exit_code = 0;  ///< The job's status, before --strict and --fail-if apply.
  std::optional<Failure> failure;
  bool complete = true;  ///< False if the guardian or the supervisor was killed.
  bool stopped_after_window = false;
  static constexpr std::string_view tag = "ending";
  PROFRUN_FIELDS(exit_code, failure, complete, stopped_after_window)
};

/// The launcher has begun or ceased to write reports while the job runs.
struct Reporting {
  bool on = false;
  static constexpr std::string_view tag = "reporting";
  PROFRUN_FIELDS(on)
};

/// A window on some node of the job has disturbed the training steps from `first` through `last`.
struct PeerWindow {
  uint32_t attempt = 0;
  uint32_t lap = 0;
  int64_t first = 0;
  int64_t last = 0;
  static constexpr std::string_view tag = "peer_window";
  PROFRUN_FIELDS(attempt, lap, first, last)
};

/// A rank on some node of the job has evaluated, just before the training step with this key.
struct PeerEvaluation {
  uint64_t key = 0;
  protocol::Seconds seconds{};
  static constexpr std::string_view tag = "peer_evaluation";
  PROFRUN_FIELDS(key, seconds)
};

/// Another launcher has joined a job whose number of launchers is unknown.
struct PeerJoined {
  std::string journal;
  static constexpr std::string_view tag = "peer_joined";
  PROFRUN_FIELDS(journal)
};

using Entry = std::variant<Header, protocol::Order, Reporting, Ending, Samples, Memory, PeerWindow,
                           PeerEvaluation, PeerJoined>;

inline constexpr size_t longest_entry = size_t{64} << 20U;

/// One line of JSON, with a newline before it and after it.
std::string to_line(const Entry& entry);
/// None if the line is damaged, or of a kind that this version does not know.
std::optional<Entry> entry_from_line(std::string_view line);

}  // namespace profrun::store
