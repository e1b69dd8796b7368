#include "launch/control/socket.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

#include "protocol/json_fields.hpp"

namespace profrun::launch {
namespace {

constexpr size_t longest_request = 65536;

using BindOrConnect = int (*)(int, const sockaddr*, socklen_t);

/// The socket does not block, so connecting fails with EAGAIN if the listener has stopped
/// accepting.
sys::Fd socket_at(const std::filesystem::path& path, BindOrConnect bind_or_connect) {
  // Through /proc, because an address holds 108 bytes, and a cluster's $TMPDIR can be longer.
  const sys::Fd folder = sys::open_fd(path.parent_path(), O_PATH | O_DIRECTORY);
  const std::string short_path =
      "/proc/self/fd/" + std::to_string(folder.get()) + "/" + path.filename().string();
  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  short_path.copy(address.sun_path, sizeof address.sun_path - 1);
  sys::Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!socket || bind_or_connect(socket.get(), reinterpret_cast<const sockaddr*>(&address),
                                 sizeof address) != 0) {
    sys::throw_errno(path.string());
  }
  return socket;
}

/// A non-blocking connection. Empty if none waits, or if the peer is neither this user nor root.
sys::Fd accept_own_user(int listener) {
  sys::Fd socket(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
  ucred peer{};
  socklen_t size = sizeof peer;
  const bool known =
      socket && ::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
  return known && (peer.uid == ::geteuid() || peer.uid == 0) ? std::move(socket) : sys::Fd();
}

/// Sends once, without waiting: a client that does not read must not hold the launcher up.
void reply(const sys::Fd& socket, const Answer& answer) {
  const std::string text = protocol::to_json(answer);
  const int room = static_cast<int>(text.size());
  if (room > 100'000) ::setsockopt(socket.get(), SOL_SOCKET, SO_SNDBUF, &room, sizeof room);
  ::send(socket.get(), text.data(), text.size(), MSG_NOSIGNAL);
}

}  // namespace

std::optional<Answer> send_request(const protocol::Scratch& scratch, const Request& request) {
  constexpr const char* no_answer =
      "the launcher does not answer; it may have been stopped, by a signal or a debugger";
  sys::Fd socket;
  try {
    socket = socket_at(scratch.socket(), ::connect);
  } catch (const std::system_error& error) {
    if (error.code().value() == EACCES) throw std::runtime_error("the job belongs to another user");
    if (error.code().value() == EAGAIN) throw std::runtime_error(no_answer);
    return std::nullopt;
  }
  ::fcntl(socket.get(), F_SETFL, 0);
  const timeval timeout{
      .tv_sec = request.action == Request::Action::stacks ? longest_wait_for_stacks.count() : 5,
      .tv_usec = 0};
  ::setsockopt(socket.get(), SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
  const std::string line = protocol::to_json(request);
  if (::send(socket.get(), line.data(), line.size(), MSG_NOSIGNAL) < 0) return std::nullopt;
  errno = 0;
  const std::string reply = sys::read_to_end(socket.get());
  if (reply.empty() && errno == EAGAIN) throw std::runtime_error(no_answer);
  if (reply.empty()) return std::nullopt;
  return protocol::from_json<Answer>(reply);
}

ControlServer::ControlServer(Loop& loop, protocol::Scratch scratch, RequestHandler handler)
    : loop_(loop), handler_(std::move(handler)), scratch_(std::move(scratch)) {
  listen();
}

void ControlServer::listen() {
  listener_ = socket_at(scratch_.socket(), ::bind);
  if (::listen(listener_.get(), 16) != 0) sys::throw_errno(scratch_.socket());
  watch_ = {loop_, listener_.get(), [this] { accept(); }};
}

void ControlServer::listen_again_if_deleted() {
  // Without the settings file, the scratch directory itself has yet to be repaired.
  if (std::filesystem::exists(scratch_.socket()) || !std::filesystem::exists(scratch_.settings()))
    return;
  listen();
}

// Closing is not enough: the spare relay may hold a copy of the listener.
ControlServer::~ControlServer() {
  ::unlink(scratch_.socket().c_str());
  ::shutdown(listener_.get(), SHUT_RDWR);
  while (const sys::Fd waiting = accept_own_user(listener_.get())) {
  }
}

void ControlServer::accept() {
  sys::Fd socket = accept_own_user(listener_.get());
  if (!socket) return;
  const auto client = clients_.insert(clients_.end(), {std::move(socket)});
  client->watch = {loop_, client->socket.get(), [this, client] {
                     if (serve(*client)) clients_.erase(client);
                   }};
}

bool ControlServer::serve(Client& client) {
  std::array<char, 4096> block{};
  const ssize_t got = ::read(client.socket.get(), block.data(), block.size());
  if (got <= 0) return got == 0 || errno != EAGAIN;
  client.received.append(block.data(), static_cast<size_t>(got));
  if (!client.received.ends_with('\n')) return client.received.size() > longest_request;

  // A request that the user has seen fail must not take effect later.
  if (pollfd gone{client.socket.get(), 0, 0}; ::poll(&gone, 1, 0) > 0) return true;

  const auto socket = std::make_shared<sys::Fd>(std::move(client.socket));
  try {
    handler_(protocol::from_json<Request>(client.received),
             [socket](const Answer& answer) { reply(*socket, answer); });
  } catch (const std::invalid_argument& error) {
    reply(*socket, {.refusal = error.what()});
  }
  return true;
}

}  // namespace profrun::launch
