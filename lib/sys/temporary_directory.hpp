#pragma once

#include "sys/files.hpp"

namespace profrun::sys {

/// A private directory that is deleted with this.
struct TemporaryDirectory {
  TemporaryDirectory() = default;
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;
  ~TemporaryDirectory() {
    std::error_code ignored;
    std::filesystem::remove_all(path, ignored);
  }

  const std::filesystem::path path = make_private_directory("profrun-");
};

}  // namespace profrun::sys
