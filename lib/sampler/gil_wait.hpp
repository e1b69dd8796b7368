#pragma once

#include <filesystem>

#include "sampler/runtime.hpp"
#include "sys/fd.hpp"

namespace profrun::sampler {

/// Asks the kernel whether one thread is blocked on the GIL, which Python does not record.
class GilWaitReader {
 public:
  /// `native_id` is the thread's id in its own PID namespace, or 0 if Python does not know it.
  GilWaitReader(const RemoteMemory& memory, uintptr_t pthread, pid_t native_id, bool keeps_open);

  /// False also if that cannot be told.
  bool is_waiting_for(uintptr_t gil);

 private:
  std::filesystem::path path_;
  sys::Fd file_;
  bool keeps_open_;
};

}  // namespace profrun::sampler
