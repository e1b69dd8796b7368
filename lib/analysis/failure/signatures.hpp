#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "store/failure.hpp"

/// Texts by which an error's message shows its cause.
namespace profrun::analysis::signatures {

struct Signature {
  std::array<std::string_view, 8> texts;  ///< Any one is a match.
  store::FailureKind kind;
  std::optional<bool> retry_could_help;
  std::string_view advice;
  std::string_view caveat;  ///< What a match does not prove.
};

/// The first row of the table that matches; null if none does.
const Signature* match(std::string_view message);

/// Whether the rank gave up waiting for other ranks.
bool is_collective_timeout(std::string_view message);
inline constexpr std::string_view loader_timeout = "DataLoader timed out after";

// The blame goes by these lists. Any one text of a list is a match.

/// Does not prove that the peer failed: the network may have.
inline constexpr std::array lost_peer = {"closed by peer",
                                         "reset by peer",
                                         "Broken pipe",
                                         "DistNetworkError",
                                         "DistBackendError",
                                         "remote process exited",
                                         "RendezvousConnectionError",
                                         "RendezvousClosedError"};

/// Proves nothing in a rank, whose own subprocess may have failed: only in a launcher.
inline constexpr std::array failed_child = {"ChildFailedError", "ProcessRaisedException",
                                            "ProcessExitedException", "CalledProcessError"};

/// Those of `failed_child` that only a launcher of ranks raises.
inline constexpr std::array failed_launch = {"ChildFailedError", "ProcessExitedException"};

/// In either case of the first letter. Does not say what was waited for.
inline constexpr std::array timeout = {"imed out", "imeout"};

inline constexpr std::array system_exit = {"SystemExit"};

}  // namespace profrun::analysis::signatures
