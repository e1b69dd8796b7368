#include "sys/guest_fd.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

namespace profrun::sys {
namespace {

constexpr int lowest_guest_number = 900;

std::pair<dev_t, ino_t> identity_of(int fd) {
  // Not fstat(): once a file's times have been asked for, Linux stores them anew at the next write.
  struct statx status{};
  ::statx(fd, "", AT_EMPTY_PATH, STATX_INO, &status);
  return {makedev(status.stx_dev_major, status.stx_dev_minor), status.stx_ino};
}

}  // namespace

GuestFd::GuestFd(std::filesystem::path path, int flags) : path_(std::move(path)), flags_(flags) {
  open();
  if (!fd_) path_.clear();
}

GuestFd& GuestFd::operator=(GuestFd&& other) noexcept {
  forget_if_closed();
  path_ = std::move(other.path_);
  flags_ = other.flags_;
  fd_ = std::move(other.fd_);
  identity_ = other.identity_;
  return *this;
}

GuestFd::~GuestFd() { forget_if_closed(); }

int GuestFd::get() {
  forget_if_closed();
  if (!fd_ && !path_.empty()) open();
  return fd_.get();
}

void GuestFd::open() {
  fd_ = try_open_fd(path_, flags_, 0600);
  if (!fd_) return;
  if (Fd high(::fcntl(fd_.get(), F_DUPFD_CLOEXEC, lowest_guest_number)); high)
    fd_ = std::move(high);
  identity_ = identity_of(fd_.get());
}

void GuestFd::forget_if_closed() {
  if (fd_ && identity_of(fd_.get()) != identity_) fd_.release();
}

}  // namespace profrun::sys
