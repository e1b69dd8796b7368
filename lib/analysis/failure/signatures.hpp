#pragma once

#include <array>

/// Texts by which an exception's message shows its cause. Any one of a list is a match.
namespace profrun::analysis::signatures {

/// Does not prove that the peer failed: the network may have.
inline constexpr std::array lost_peer = {"closed by peer",   "reset by peer",
                                         "Broken pipe",      "DistNetworkError",
                                         "DistBackendError", "remote process exited"};

/// Proves nothing in a rank, whose own subprocess may have failed: only in a launcher.
inline constexpr std::array failed_child = {"ChildFailedError", "ProcessRaisedException",
                                            "ProcessExitedException", "CalledProcessError"};

/// In either case of the first letter. Does not say what was waited for.
inline constexpr std::array timeout = {"imed out", "imeout"};

inline constexpr std::array system_exit = {"SystemExit"};

}  // namespace profrun::analysis::signatures
