#include "sys/files.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <memory>
#include <random>
#include <stdexcept>

#include "sys/process.hpp"

namespace profrun::sys {

namespace fs = std::filesystem;

std::optional<std::string> read_file(const fs::path& path) {
  const Fd fd = try_open_fd(path, O_RDONLY);
  if (!fd) return std::nullopt;
  return read_to_end(fd.get());
}

bool move_file(const fs::path& from, const fs::path& to) {
  if (::rename(from.c_str(), to.c_str()) == 0) return true;
  if (errno != ENOSYS && errno != EOPNOTSUPP && errno != EXDEV) return false;
  const Fd source = try_open_fd(from, O_RDONLY | O_NOFOLLOW);
  if (!source) return false;
  // Such a mount may refuse to overwrite a file, too.
  ::unlink(to.c_str());
  Fd target = try_open_fd(to, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW);
  if (!target || !copy_contents(source.get(), target.get()) || ::close(target.release()) != 0)
    return false;
  return ::unlink(from.c_str()) == 0 || errno == ENOENT;
}

void replace_file(const fs::path& path, const std::function<void(const fs::path&)>& fill) {
  // A random name: nobody can plant a symbolic link under it, and no other node uses it.
  thread_local std::random_device random;
  const fs::path draft =
      path.parent_path() / (".draft-" + std::to_string(random()) + std::to_string(random()));
  try {
    fill(draft);
    if (!move_file(draft, path)) throw_errno(path.string());
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
}

void replace_file(const fs::path& path, std::string_view content) {
  replace_file(path, [&](const fs::path& draft) {
    Fd fd = try_open_fd(draft, O_WRONLY | O_CREAT | O_TRUNC);
    // A network file system reports a full disk as late as close().
    if (!fd || !write_all(fd.get(), content) || ::close(fd.release()) != 0) {
      throw_errno(path.string());
    }
  });
}

void make_folder_nofollow(const fs::path& folder) {
  if (fs::is_symlink(folder)) {
    throw std::runtime_error(folder.string() +
                             " is a symbolic link, which profrun does not follow");
  }
  fs::create_directories(folder);
}

Fd open_file_nofollow(const fs::path& path, int flags) {
  std::error_code error;
  if (fs::is_symlink(path.parent_path(), error)) return {};
  if (fs::is_symlink(path, error)) ::unlink(path.c_str());
  return try_open_fd(path, flags | O_CREAT | O_NOFOLLOW);
}

std::vector<fs::path> list_directory(const fs::path& directory) {
  std::vector<fs::path> entries;
  std::error_code error;
  for (fs::directory_iterator it(directory, error), end; !error && it != end; it.increment(error)) {
    entries.push_back(it->path());
  }
  std::ranges::sort(entries);
  return entries;
}

std::vector<int> list_numbers(const std::filesystem::path& directory) {
  // Not directory_iterator, which takes several times as long over the thousands of entries.
  const std::unique_ptr<DIR, int (*)(DIR*)> entries(::opendir(directory.c_str()), ::closedir);
  std::vector<int> numbers;
  while (const dirent* entry = entries ? ::readdir(entries.get()) : nullptr) {
    const std::string_view name = entry->d_name;
    if (int number = 0; std::from_chars(name.begin(), name.end(), number).ptr == name.end())
      numbers.push_back(number);
  }
  return numbers;
}

std::optional<int64_t> free_bytes(const fs::path& path) {
  std::error_code error;
  const fs::space_info space = fs::space(path, error);
  if (error || space.capacity == 0) return std::nullopt;
  return static_cast<int64_t>(std::min<uintmax_t>(space.available, INT64_MAX));
}

bool is_full(const fs::path& folder) {
  constexpr int64_t least_room = int64_t{1} << 20U;
  if (free_bytes(folder).value_or(least_room) < least_room) return true;
  // Only a write shows that the user's quota is spent.
  const Fd probe = try_open_fd(folder, O_TMPFILE | O_WRONLY, 0600);
  return !(probe && write_all(probe.get(), "\n")) && (errno == ENOSPC || errno == EDQUOT);
}

fs::path make_private_directory(const std::string& prefix) {
  const std::vector<fs::path> parents = {environment("TMPDIR").value_or("/tmp"), "/tmp", "/var/tmp",
                                         "/dev/shm"};
  for (const bool needs_room : {true, false}) {
    for (const fs::path& parent : parents) {
      std::string name = (fs::absolute(parent) / (prefix + "XXXXXX")).string();
      if (!(needs_room && is_full(parent)) && ::mkdtemp(name.data()) != nullptr) return name;
    }
  }
  throw_errno("cannot make a directory in $TMPDIR, /tmp, /var/tmp or /dev/shm");
}

SharedMemory::SharedMemory(const fs::path& path, size_t size, Mode mode) : size_(size) {
  Fd fd = open_fd(path, O_RDWR | (mode == Mode::create ? O_CREAT | O_EXCL : 0), 0600);
  // Written out in full: a store into a hole of a full disk would raise SIGBUS.
  if (mode == Mode::create && !write_all(fd.get(), std::string(size, '\0'))) {
    throw_errno(path.string());
  }
  if (size_of(fd.get()) < static_cast<off_t>(size)) {
    throw std::runtime_error(path.string() + " is too short");
  }
  data_ = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd.get(), 0);
  if (data_ == MAP_FAILED) throw_errno(path.string());
  if (mode == Mode::create) file_ = std::move(fd);
}

SharedMemory::~SharedMemory() { ::munmap(data_, size_); }

}  // namespace profrun::sys
