#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "store/entries.hpp"
#include "sys/fd.hpp"

namespace profrun::store {

inline constexpr const char* default_parent = "profrun-out";
inline constexpr const char* default_directory = "profrun-out/latest";
inline constexpr std::string_view journal_suffix = ".journal.gz";
inline constexpr std::string_view snapshot_suffix = ".snapshot";

/// Where things are in a run directory.
struct Directory {
  std::filesystem::path root;

  [[nodiscard]] std::filesystem::path events() const { return root / "events"; }
  [[nodiscard]] std::filesystem::path traces() const { return root / "traces"; }
  [[nodiscard]] std::filesystem::path logs() const { return root / "logs"; }
  [[nodiscard]] std::filesystem::path log(const Header& header, int rank) const;
  /// Each launcher has one log of stacks, named for its first rank.
  [[nodiscard]] std::filesystem::path stacks_log(const Header& header) const;
  [[nodiscard]] std::filesystem::path summary_text() const { return root / "summary.txt"; }
  [[nodiscard]] std::filesystem::path summary_json() const { return root / "summary.json"; }
  [[nodiscard]] std::filesystem::path html() const { return root / "report.html"; }
  [[nodiscard]] std::filesystem::path speedscope() const {
    return root / "samples.speedscope.json";
  }
  [[nodiscard]] std::filesystem::path report(protocol::Stage stage, const std::string& filename,
                                             int rank) const;

  /// What the launchers share while they run, and their snapshots. No report depends on it.
  [[nodiscard]] std::filesystem::path launchers() const { return events() / ".launchers"; }
  /// The part of launchers() that is deleted when the job ends.
  [[nodiscard]] std::filesystem::path live() const { return launchers() / "live"; }
  [[nodiscard]] std::filesystem::path board() const { return live() / "board"; }
  /// Exists for as long as `profrun ctl` waits for the answers to that request.
  [[nodiscard]] std::filesystem::path answers(const std::string& request_id) const {
    return live() / ("answers-" + request_id);
  }

  /// The journals that exist: one for each launcher.
  [[nodiscard]] std::vector<std::filesystem::path> journals() const;
  /// The file that continues `journal` with what its launcher could not write there.
  static std::filesystem::path recovered_journal(const std::filesystem::path& journal);
  /// The snapshot that the journal's launcher wrote at its end.
  static std::filesystem::path final_snapshot(const std::filesystem::path& journal);
  /// The one that it writes now and then.
  static std::filesystem::path live_snapshot(const std::filesystem::path& journal);
  /// An empty file that says that the journal's launcher has ended without success.
  static std::filesystem::path failure_mark(const std::filesystem::path& journal);
  static Directory of_journal(const std::filesystem::path& journal) {
    return {journal.parent_path().parent_path()};
  }
};

/// The parts of <launcher>-<host>-<pid>.<job>.<random>.journal.gz.
struct JournalName {
  explicit JournalName(const std::filesystem::path& journal);
  /// A name that no other launcher has, nor any other life of this one.
  static std::string make(const Header& header);
  /// Stands for the run's id and size, so that a listing shows who is a peer.
  static std::string job_of(const Header& header);

  int launcher = 0;  ///< Also 0 if the launcher did not know its index.
  std::string host;
  std::string job;
};

/// Whether a run with this --filename writes a file of this path below its directory, outside
/// events/. Files are told by name, since the user may keep their own in the same folders.
bool is_output(const std::filesystem::path& relative, const std::string& filename);

/// None if the journal was cut before the end of its first entry, or cannot be read.
std::optional<Header> read_header(const std::filesystem::path& journal);

/// Waits until no other process is writing the reports, and keeps them
/// out for as long as the result is open. Where a file system has no locks, all go ahead.
sys::Fd lock_directory(const Directory& directory);

}  // namespace profrun::store
