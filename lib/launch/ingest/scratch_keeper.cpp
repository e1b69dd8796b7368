#include "launch/ingest/scratch_keeper.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <stdexcept>

#include "store/kept_scratch.hpp"
#include "sys/clock.hpp"
#include "sys/files.hpp"

namespace profrun::launch {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

bool is_in_place(const OpenFile& file) {
  struct stat named{};
  struct stat open{};
  return ::stat(file.path.c_str(), &named) == 0 && ::fstat(file.fd, &open) == 0 &&
         named.st_ino == open.st_ino && named.st_dev == open.st_dev;
}

/// Gives whether the folder was missing.
bool make_private_folder(const fs::path& folder) {
  if (::mkdir(folder.c_str(), 0700) == 0) return true;
  if (struct stat status{}; ::lstat(folder.c_str(), &status) == 0 &&
                            (!S_ISDIR(status.st_mode) || status.st_uid != ::geteuid())) {
    throw std::runtime_error(folder.string() + " was deleted, and someone else has taken its name");
  }
  return false;
}

}  // namespace

ScratchKeeper::ScratchKeeper(protocol::Scratch scratch, std::string settings)
    : scratch_(std::move(scratch)), settings_(std::move(settings)) {
  repair({});
}

bool ScratchKeeper::is_due() const {
  return sys::monotonic_now() >= next_check_ || !fs::is_fifo(scratch_.pipe(0));
}

bool ScratchKeeper::check(const std::vector<OpenFile>& open_files) {
  const auto now = sys::monotonic_now();
  if (now >= next_refresh_) {
    next_refresh_ = now + 1min;
    for (const fs::path& folder : {scratch_.root, scratch_.stacks(), scratch_.listeners()}) {
      ::utimensat(AT_FDCWD, folder.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
      for (const fs::path& path : sys::list_directory(folder))
        ::utimensat(AT_FDCWD, path.c_str(), nullptr, AT_SYMLINK_NOFOLLOW);
    }
  }
  const bool repaired = repair(open_files);
  // After a repair, the cleaner may still be deleting.
  next_check_ = now + (repaired ? 20ms : 500ms);
  return repaired;
}

bool ScratchKeeper::repair(const std::vector<OpenFile>& open_files) {
  fs::create_directories(scratch_.root.parent_path());
  bool repaired = make_private_folder(scratch_.root);
  if (repaired || !lock_) {
    // systemd-tmpfiles leaves a locked directory alone.
    lock_ = sys::try_open_fd(scratch_.root, O_RDONLY | O_DIRECTORY);
    ::flock(lock_.get(), LOCK_SH | LOCK_NB);
  }
  for (const fs::path& folder : {scratch_.spills(), scratch_.stacks(), scratch_.listeners()})
    repaired = make_private_folder(folder) || repaired;
  for (const auto& [path, content] :
       {std::pair<fs::path, std::string_view>{scratch_.settings(), settings_},
        {scratch_.rank_locks(), ""}}) {
    if (fs::exists(path)) continue;
    sys::replace_file(path, content);
    repaired = true;
  }
  for (const OpenFile& file : open_files) {
    if (is_in_place(file)) continue;
    // A program that wrote to a missing pipe has made a file of it, and its events still count.
    if (fs::is_regular_file(fs::symlink_status(file.path)))
      fs::rename(file.path, scratch_.spills() / std::to_string(sys::wall_now().count()));
    sys::replace_file(file.path, [&](const fs::path& draft) {
      fs::create_symlink("/proc/" + std::to_string(::getpid()) + "/fd/" + std::to_string(file.fd),
                         draft);
    });
    repaired = true;
  }
  return repaired;
}

void remove_scratch(const protocol::Scratch& scratch) {
  std::error_code ignored;
  if (!store::is_kept(scratch)) fs::remove_all(scratch.root, ignored);
}

}  // namespace profrun::launch
