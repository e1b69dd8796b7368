#pragma once

#include <optional>
#include <string>

#include "sampler/layout.hpp"
#include "sampler/remote_memory.hpp"

namespace profrun::sampler {

/// Where an initialised CPython lies in a process. Its forks have it at the same addresses.
struct Runtime {
  Layout layout;
  /// The random bytes that the kernel gives to each program. Only an exec changes them.
  Range exec_mark;
  std::string exec_mark_bytes;
  /// `_PyRuntime`, and the main interpreter with its GIL.
  uintptr_t address = 0, interpreter = 0, gil = 0;
  uintptr_t type_type = 0, code_type = 0, frame_type = 0, str_type = 0, bytes_type = 0;

  /// The pointer to the newest thread's state.
  [[nodiscard]] Range first_thread() const {
    return {interpreter + layout.interpreter.first_thread, 8};
  }
  /// The part of `_PyRuntime` that the next two functions take a copy of.
  [[nodiscard]] Range status() const;
  /// Zero before Python is initialised, and once it is being finalised.
  [[nodiscard]] uintptr_t running_interpreter(std::string_view status) const;
  [[nodiscard]] uint64_t main_thread(std::string_view status) const;
};

/// None if the process has no initialised Python, or is gone. Throws Unreadable.
std::optional<Runtime> find_runtime(const RemoteMemory& memory);

}  // namespace profrun::sampler
