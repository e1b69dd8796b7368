#pragma once

#include <filesystem>

#include "sys/fd.hpp"

/// Unix stream sockets, at paths of any length.
namespace profrun::sys {

/// The socket does not block in accept.
Fd listen_at(const std::filesystem::path& path);
/// Fails with EAGAIN, and does not wait, if the listener has stopped accepting.
Fd connect_to(const std::filesystem::path& path);
/// A non-blocking connection. Empty if none waits, or if the peer is neither this user nor root.
Fd accept_own_user(int listener);

}  // namespace profrun::sys
