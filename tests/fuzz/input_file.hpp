#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

#include "sys/fd.hpp"

/// The path of a file in memory that holds these bytes, until the next call.
inline std::string input_file(std::string_view bytes) {
  static const profrun::sys::Fd file(::memfd_create("input", 0));
  if (::ftruncate(file.get(), 0) != 0 || ::pwrite(file.get(), bytes.data(), bytes.size(), 0) < 0)
    std::abort();
  return "/proc/self/fd/" + std::to_string(file.get());
}
