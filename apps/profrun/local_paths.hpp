#pragma once

#include <list>

#include "arguments.hpp"
#include "remote/bucket.hpp"

namespace profrun::app {

/// The paths that a command was given, with a temporary copy in place of each URL.
class LocalPaths {
 public:
  explicit LocalPaths(Words given) : paths(std::move(given)) {
    for (std::string& path : paths) {
      if (remote::is_url(path)) path = downloads_.emplace_back(path).path();
    }
  }

  Words paths;

 private:
  std::list<remote::Download> downloads_;
};

}  // namespace profrun::app
