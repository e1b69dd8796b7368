#include "sys/socket.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

namespace profrun::sys {
namespace {

using BindOrConnect = int (*)(int, const sockaddr*, socklen_t);

Fd socket_at(const std::filesystem::path& path, BindOrConnect bind_or_connect, int flags) {
  // Through /proc, because an address holds 108 bytes, and a cluster's $TMPDIR can be longer.
  const Fd folder = open_fd(path.parent_path(), O_PATH | O_DIRECTORY);
  const std::string short_path =
      "/proc/self/fd/" + std::to_string(folder.get()) + "/" + path.filename().string();
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  short_path.copy(address.sun_path, sizeof address.sun_path - 1);
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
  if (!socket || bind_or_connect(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                                 sizeof address) != 0) {
    throw_errno(path.string());
  }
  return socket;
}

}  // namespace

Fd listen_at(const std::filesystem::path& path) {
  Fd socket = socket_at(path, ::bind, SOCK_NONBLOCK);
  if (::listen(socket.get(), 16) != 0) throw_errno(path.string());
  return socket;
}

Fd connect_to(const std::filesystem::path& path) {
  Fd socket = socket_at(path, ::connect, SOCK_NONBLOCK);
  ::fcntl(socket.get(), F_SETFL, 0);
  return socket;
}

Fd accept_own_user(int listener) {
  Fd socket(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known =
      socket && ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && (peer.uid == ::geteuid() || peer.uid == 0) ? std::move(socket) : Fd();
}

}  // namespace profrun::sys
