#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sys/fd.hpp"

namespace profrun::sys {

std::optional<std::string> read_file(const std::filesystem::path& path);

/// Renames a file, or on a mount that cannot, copies and deletes it. Gives false with errno set.
[[nodiscard]] bool move_file(const std::filesystem::path& from, const std::filesystem::path& to);

/// Has `fill` write a hidden file beside `path`, then moves it: readers never see half a file.
void replace_file(const std::filesystem::path& path,
                  const std::function<void(const std::filesystem::path&)>& fill);
void replace_file(const std::filesystem::path& path, std::string_view content);

/// Makes a folder in a directory that others may write to. Throws if it is a symbolic link.
void make_folder_nofollow(const std::filesystem::path& folder);
/// Opens or creates a file in a folder that others may write to. A symbolic link of that name is
/// replaced, not followed. Empty on failure.
Fd open_file_nofollow(const std::filesystem::path& path, int flags);

/// The entries of a directory, sorted; none if it cannot be read.
std::vector<std::filesystem::path> list_directory(const std::filesystem::path& directory);

/// The entries whose names are numbers, such as those of /proc, in the directory's order.
std::vector<int> list_numbers(const std::filesystem::path& directory);

/// The room that is left on the file system of `path`. None if it does not say.
std::optional<int64_t> free_bytes(const std::filesystem::path& path);
/// Whether a folder has too little room for profrun's own files.
bool is_full(const std::filesystem::path& folder);

/// A new directory that only this user can enter. It is in the first of $TMPDIR, /tmp, /var/tmp and
/// /dev/shm that can be written and has room.
std::filesystem::path make_private_directory(const std::string& prefix);

/// A file mapped for reading and writing, shared between processes.
class SharedMemory {
 public:
  enum class Mode { create, attach };
  SharedMemory(const std::filesystem::path& path, size_t size, Mode mode);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  [[nodiscard]] void* data() const { return data_; }
  /// Valid only in the process that created the file.
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  Fd file_;
  void* data_;
  size_t size_;
};

}  // namespace profrun::sys
