#include "agent/rank_claim.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "protocol/event.hpp"
#include "sys/process.hpp"

namespace profrun::agent {
namespace {

struct flock lock_on(int rank, short type = F_WRLCK) {
  return {.l_type = type, .l_whence = SEEK_SET, .l_start = rank, .l_len = 1};
}

}  // namespace

bool RankClaim::is_held_by_ancestor(int rank) const {
  struct flock lock = lock_on(rank);
  const sys::Fd file = sys::try_open_fd(path_, O_RDWR);
  if (!file || ::fcntl(file.get(), F_GETLK, &lock) != 0 || lock.l_type == F_UNLCK) return false;
  for (auto above = sys::parent_of(::getpid()); above > 0;
       above = sys::parent_of(above.value_or(0))) {
    if (above == lock.l_pid) return true;
  }
  return false;
}

int RankClaim::take(int rank, int stride) {
  // Closing any descriptor of a file drops the process's locks on it, so the old one goes first.
  file_ = {};
  file_ = sys::GuestFd(path_, O_RDWR);
  for (int number = rank; file_ && number < protocol::rank_limit; number += stride) {
    const struct flock lock = lock_on(number);
    if (::fcntl(file_.get(), F_SETLK, &lock) == 0) return *(rank_ = number);
    if (errno != EAGAIN && errno != EACCES) break;
  }
  return rank;
}

void RankClaim::renew() {
  if (rank_) take(*rank_, protocol::rank_limit);
}

void RankClaim::release() {
  if (!rank_) return;
  const struct flock lock = lock_on(*rank_, F_UNLCK);
  ::fcntl(file_.get(), F_SETLK, &lock);
  rank_.reset();
}

}  // namespace profrun::agent
