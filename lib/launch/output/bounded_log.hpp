#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

#include "sys/fd.hpp"

namespace profrun::launch {

/// A file in logs/ that keeps the beginning and the end of what it is given. It never takes the
/// room that the job's checkpoints need, and its failures are silent. It blocks while its disk
/// stalls.
class BoundedLog {
 public:
  /// `logs_on_disk` is how many such logs share the disk.
  explicit BoundedLog(std::filesystem::path path, int64_t logs_on_disk = 1)
      : path_(std::move(path)), logs_on_disk_(logs_on_disk) {}

  void append(std::string_view text);

 private:
  void set_limit();
  void cut_out_middle();

  std::filesystem::path path_;
  int64_t logs_on_disk_;
  sys::Fd file_;
  int64_t size_ = 0;
  int64_t limit_ = 0;
  int64_t bytes_since_limit_was_set_ = 0;
  int64_t head_size_ = INT64_MAX;  ///< What is kept of the beginning, once there is a gap.
  int64_t bytes_given_ = 0;
};

}  // namespace profrun::launch
