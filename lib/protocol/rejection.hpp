#pragma once

#include <string>

namespace profrun::protocol {

/// Why a line was refused.
struct Rejection {
  std::string kind;    ///< From a small, fixed set: each kind is reported once.
  std::string detail;  ///< What is wrong with this very line, if there is more to say.
};

}  // namespace profrun::protocol
