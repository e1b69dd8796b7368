#pragma once

#include <atomic>
#include <chrono>
#include <memory>

#include "store/directory.hpp"

/// Shows which launchers are running, without relying on locks that cross nodes.
///
/// Each has a file in Directory::live() that names its processes, and touches it every two seconds.
/// On its own machine the processes decide, and elsewhere the file's time. A lock on the journal
/// counts only where the file is missing, since on NFS a lock outlives a node that is lost.
namespace profrun::store {

enum class Liveness {
  ended,
  unsettled,  ///< It is about to end, or has yet to show that it has not been killed.
  running,
};

/// For how long a launcher on another machine may be silent before it counts as killed.
inline constexpr std::chrono::seconds longest_silence{10};

/// Judges by the file system's clock, which may differ from this machine's.
class LivenessJudge {
 public:
  using FileTime = std::filesystem::file_time_type;

  /// `now` is the time of a file that has just been written.
  explicit LivenessJudge(FileTime now = FileTime::clock::now());
  /// For a launcher that has just begun its ending.
  static LivenessJudge after(const std::filesystem::path& own_journal);

  [[nodiscard]] Liveness of_launcher(const std::filesystem::path& journal) const;
  /// Of those who have signed a file, with signature().
  [[nodiscard]] Liveness of_signers(const std::filesystem::path& file) const;
  /// None if there is no such file.
  [[nodiscard]] std::optional<FileTime::duration> age_of(const std::filesystem::path& file) const;

 private:
  FileTime began_;
  std::chrono::nanoseconds began_here_;
};

/// Whether some process holds the lock that a launcher has on its journal.
bool is_locked(const std::filesystem::path& journal);
/// Whether the launcher that writes this journal may still be running.
bool is_live(const std::filesystem::path& journal);

/// A line that names this process, for LivenessJudge::of_signers().
std::string signature();
void touch(const std::filesystem::path& file);

/// None of these throws: without its file, a launcher is judged by the lock alone.
namespace presence {

/// Adds this process to the launcher's file.
void sign(const std::filesystem::path& journal);
/// From now on the launcher only writes reports, and its peers do not wait for it.
void begin_ending(const std::filesystem::path& journal);
void withdraw(const std::filesystem::path& journal);
/// Whether a launcher has yet to begin its ending. May take `longest_silence` to find out.
bool is_any_running(const Directory& directory, const LivenessJudge& judge);

}  // namespace presence

/// Touches a launcher's file for as long as it exists, from a thread of its own.
class Heartbeat {
 public:
  explicit Heartbeat(const std::filesystem::path& journal);
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() { *is_stopped_ = true; }

 private:
  std::shared_ptr<std::atomic<bool>> is_stopped_ = std::make_shared<std::atomic<bool>>(false);
};

}  // namespace profrun::store
