#include "store/board.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <sstream>
#include <stdexcept>
#include <utility>

namespace profrun::store {
namespace {

bool is_only_for(const struct stat& file, uid_t owner) {
  return file.st_uid == owner && (file.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

void Board::create(const Directory& directory) {
  std::error_code error;
  for (const std::filesystem::path& folder : {directory.launchers(), directory.live()}) {
    if (std::filesystem::is_symlink(folder, error)) return;
    std::filesystem::create_directory(folder, error);
  }
  sys::try_open_fd(directory.board(), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR);
}

bool Board::is_trusted(const std::filesystem::path& path) const {
  struct stat file{};
  return ::lstat(path.c_str(), &file) == 0 && is_only_for(file, owner_);
}

std::vector<std::string> Board::read() {
  const sys::Fd file = sys::try_open_fd(directory_.board(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
  if (file) return read_from(file.get());
  if (errno == ENOENT) create(directory_);
  return {};
}

std::vector<std::string> Board::read_from(int file) {
  struct stat status{};
  if (::fstat(file, &status) != 0) return {};
  // With a second name, it could be some other file of the user's.
  if (!is_only_for(status, owner_) || !S_ISREG(status.st_mode) || status.st_nlink > 1) {
    throw std::runtime_error(directory_.board().string() +
                             " is not the job's user's alone, so no request is taken from it");
  }
  if (std::exchange(inode_, status.st_ino) != status.st_ino || status.st_size < offset_)
    offset_ = 0;
  if (status.st_size == offset_) return {};
  std::string text = sys::read_at(file, offset_, static_cast<size_t>(status.st_size - offset_));
  text.resize(text.rfind('\n') + 1);
  offset_ += std::ssize(text);
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (!line.empty()) lines.push_back(line);
  }
  return lines;
}

void Board::append(
    const std::function<std::vector<std::string>(std::vector<std::string>)>& choose) {
  const sys::Fd file =
      sys::open_fd(directory_.board(), O_RDWR | O_APPEND | O_NOFOLLOW | O_NONBLOCK);
  // On NFS, O_APPEND alone lets two machines write to the same place. A writer that was suspended
  // with the lock must not hold the others up for ever.
  for (int tries = 0;
       tries < 100 && ::flock(file.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK; ++tries)
    ::usleep(10'000);
  std::string text;
  // A line that another writer left unfinished ends at the first newline.
  for (const std::string& line : choose(read_from(file.get()))) text += "\n" + line + "\n";
  if (!sys::write_all(file.get(), text)) sys::throw_errno(directory_.board().string());
}

}  // namespace profrun::store
