#include "remote/uploader.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "sys/clock.hpp"
#include "sys/files.hpp"
#include "sys/process.hpp"

namespace profrun::remote {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;
using Time = std::chrono::nanoseconds;

/// A socket becomes readable when it gets a byte, and when its other end is closed.
bool is_readable(int socket, std::chrono::milliseconds within) {
  pollfd watch{socket, POLLIN, 0};
  return ::poll(&watch, 1, static_cast<int>(within.count())) > 0;
}

/// Reports and traces arrive by renaming, which changes their folder's time.
std::array<fs::file_time_type, 2> folder_times(const store::Directory& directory) {
  std::error_code ignored;
  return {fs::last_write_time(directory.root, ignored),
          fs::last_write_time(directory.traces(), ignored)};
}

Destination until_told(Destination destination, int socket) {
  destination.bucket.rclone.cause_to_stop = [socket] {
    return is_readable(socket, 0ms) ? "stopped" : "";
  };
  return destination;
}

void copy_journal(Destination destination, const store::Claim& claim, int socket) {
  for (Time pause = 500ms;
       !is_readable(socket, std::chrono::ceil<std::chrono::milliseconds>(pause));) {
    const Time began = sys::monotonic_now();
    try {
      destination.upload_new_journal_pieces(claim);
    } catch (const std::runtime_error&) {
      pause = 2s;  // The copy of the other files meets the same fault, and warns of it.
      continue;
    }
    pause = std::max<Time>(began + journal_upload_period - sys::monotonic_now(), 1s);
  }
}

void copy_files(Destination destination, const store::Claim& claim, int socket,
                const Uploader::Warn& warn) {
  const store::Directory& directory = claim.directory;
  // Of the launchers that share a directory, one copies it for all.
  const sys::Fd turn = sys::open_file_nofollow(directory.live() / "uploader", O_RDWR);
  std::optional<decltype(folder_times(directory))> copied;
  Time due{};
  Time not_before{};
  bool has_warned = false;
  while (!is_readable(socket, 500ms)) {
    const Time now = sys::monotonic_now();
    if (now < not_before || (now < due && copied == folder_times(directory))) continue;
    if (::flock(turn.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) continue;
    copied = folder_times(directory);
    try {
      if (destination.upload_files(claim)) {
        due = now + std::max<Time>(30s, 10 * (sys::monotonic_now() - now));
      } else {
        due = not_before = sys::monotonic_now() + 5s;
      }
    } catch (const std::runtime_error& error) {
      due = not_before = sys::monotonic_now() + 5s;
      if (is_readable(socket, 0ms) || std::exchange(has_warned, true)) continue;
      warn("copying to " + destination.bucket.url() +
           " failed, and will be tried again; the run is kept in " + directory.root.string() +
           ": " + error.what());
    }
  }
}

void serve(Destination destination, const store::Claim& claim, int socket,
           const Uploader::Warn& warn) {
  ::setsid();
  // A scheduler signals every process of the job, and that is when this one is needed.
  sigset_t all;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, nullptr);
  sys::close_all_but({STDERR_FILENO, socket});
  for (int descriptor = 0; descriptor < STDERR_FILENO; ++descriptor) ::open("/dev/null", O_RDWR);
  ::setpriority(PRIO_PROCESS, 0, 10);
  const pid_t child = sys::fork_with([&] {
    ::prctl(PR_SET_PDEATHSIG, SIGKILL);
    copy_journal(until_told(destination, socket), claim, socket);
    return 0;
  });
  copy_files(until_told(destination, socket), claim, socket, warn);
  sys::wait_for(child);
  if (char told = 0; ::read(socket, &told, 1) > 0) return;
  try {
    destination.upload_at_end(claim);
  } catch (const std::runtime_error& error) {
    warn("the run is not in " + destination.bucket.url() + ", but only in " +
         claim.directory.root.string() + ": " + error.what());
  }
}

}  // namespace

Uploader::Uploader(const Destination& destination, const store::Claim& claim, const Warn& warn) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    sys::throw_errno("cannot start the uploads");
  socket_ = sys::Fd(ends[0]);
  const sys::Fd other_end(ends[1]);
  sys::wait_for(sys::fork_with([&] {
    sys::fork_with([&] {
      serve(destination, claim, other_end.get(), warn);
      return 0;
    });
    return 0;
  }));
}

void Uploader::stop() {
  ::send(socket_.get(), "!", 1, MSG_NOSIGNAL);
  // It may be stuck on a stalled disk.
  is_readable(socket_.get(), 5s);
}

}  // namespace profrun::remote
