#pragma once

#include <filesystem>

#include "sys/fd.hpp"

/// Unix stream sockets, at paths of any length.
namespace profrun::sys {

/// Does not block in accept.
Fd listen_at(const std::filesystem::path& path);
/// Fails with EAGAIN, and does not wait, if the listener has stopped accepting.
Fd connect_to(const std::filesystem::path& path);
/// Empty if nobody waits, or if the peer is neither this user nor root. The result does not block.
Fd accept_own_user(int listener);

}  // namespace profrun::sys
