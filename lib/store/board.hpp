#pragma once

#include <sys/types.h>

#include <functional>

#include "store/directory.hpp"

namespace profrun::store {

/// A file of lines in the run directory, which all launchers of a running job read. It carries the
/// requests of `profrun ctl`, and what the launchers tell each other.
///
/// It is opened for each look, since that is when NFS shows what other machines have written.
class Board {
 public:
  /// Makes it, for this user alone, unless it exists. A failure only leaves the job without one.
  static void create(const Directory& directory);

  /// `owner` is the user who owns the job's journals.
  Board(Directory directory, uid_t owner) : directory_(std::move(directory)), owner_(owner) {}

  /// The whole lines since the last call; all of them if the file has been replaced. Throws
  /// std::runtime_error if another user owns the file, or may write to it.
  std::vector<std::string> read();
  /// Keeps other writers out, and adds the lines that `choose` gives once it has seen the result of
  /// read(). Throws as that does, and std::system_error if the file cannot be written.
  void append(const std::function<std::vector<std::string>(std::vector<std::string>)>& choose);

  /// Whether `path` itself belongs to the job's user, and no one else may write to it.
  [[nodiscard]] bool is_trusted(const std::filesystem::path& path) const;

 private:
  std::vector<std::string> read_from(int file);

  Directory directory_;
  uid_t owner_;
  ino_t inode_ = 0;
  off_t offset_ = 0;
};

}  // namespace profrun::store
