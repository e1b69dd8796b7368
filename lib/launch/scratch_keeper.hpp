#pragma once

#include <chrono>
#include <functional>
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
/// A lock and fresh times keep the cleaners off that heed them. What others delete is put back: a
/// file that agents have open as a link to our own descriptor, so that new agents share it with
/// them.
class ScratchKeeper {
 public:
  /// Creates the folders and the plain files.
  ScratchKeeper(protocol::Scratch scratch, std::string settings);

  /// Gives whether it had to put anything back. Cheap enough for every turn of the loop.
  bool tick(const std::function<std::vector<OpenFile>()>& open_files);
  bool repair(const std::vector<OpenFile>& open_files);

 private:
  void refresh_times() const;

  protocol::Scratch scratch_;
  std::string settings_;
  sys::Fd lock_;
  std::chrono::nanoseconds next_look_{};
  std::chrono::nanoseconds next_refresh_{};
};

}  // namespace profrun::launch
