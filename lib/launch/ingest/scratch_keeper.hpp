#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "protocol/scratch.hpp"
#include "sys/fd.hpp"

namespace profrun::launch {

/// A file of the scratch directory that this process has open.
struct OpenFile {
  std::filesystem::path path;
  int fd;
};

/// Keeps the scratch directory whole through a long run, whatever cleans $TMPDIR.
///
/// Some cleaners respect a lock or fresh file times. What the others delete is put back. A file
/// that agents have open comes back as a link to our own descriptor, so that old and new agents
/// share it.
class ScratchKeeper {
 public:
  /// Creates the folders and the plain files.
  ScratchKeeper(protocol::Scratch scratch, std::string settings);

  /// Whether to call check() now. Cheap enough for every tick of the loop.
  [[nodiscard]] bool is_due() const;
  /// Refreshes the files' times and repairs. Both give whether anything had to be put back.
  bool check(const std::vector<OpenFile>& open_files);
  bool repair(const std::vector<OpenFile>& open_files);

 private:
  protocol::Scratch scratch_;
  std::string settings_;
  sys::Fd lock_;
  std::chrono::nanoseconds next_check_{};
  std::chrono::nanoseconds next_refresh_{};
};

/// Removes the directory, unless it holds what the output disk could not take.
void remove_scratch(const protocol::Scratch& scratch);

}  // namespace profrun::launch
