#include "sampler/gil_wait.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "sys/pid_namespace.hpp"

namespace profrun::sampler {
namespace {

/// Where glibc keeps a thread's id in the struct that a pthread_t points at.
#ifdef __x86_64__
constexpr size_t id_in_pthread = 720;
#else
constexpr size_t id_in_pthread = 208;
#endif

/// Four words, and two condition variables with their mutexes.
constexpr size_t gil_size = 32 + 2 * (sizeof(pthread_cond_t) + sizeof(pthread_mutex_t));

}  // namespace

GilWaitReader::GilWaitReader(const RemoteMemory& memory, uintptr_t pthread, pid_t native_id,
                             bool keeps_open)
    : keeps_open_(keeps_open) {
  // Python 3.10 has no native id, and early releases of 3.11 keep the parent's after a fork.
  for (const pid_t inner :
       {native_id, field<pid_t>(memory.read({pthread + id_in_pthread, 4}), 0)}) {
    if (inner <= 0) continue;
    if (const std::optional<pid_t> outer = sys::outer_thread_id(memory.pid(), inner)) {
      path_ =
          "/proc/" + std::to_string(memory.pid()) + "/task/" + std::to_string(*outer) + "/syscall";
      return;
    }
  }
}

bool GilWaitReader::is_waiting_for(uintptr_t gil) {
  if (!file_ && !path_.empty()) file_ = sys::try_open_fd(path_, O_RDONLY);
  // "running", or the number of a system call and its arguments: "202 0x55d0c0a1b2c8 0x189 ..."
  std::array<char, 64> text{};
  const bool has_text = file_ && ::pread(file_.get(), text.data(), text.size() - 1, 0) > 0;
  if (!keeps_open_) file_ = {};
  char* arguments = nullptr;
  return has_text && std::strtol(text.data(), &arguments, 10) == SYS_futex &&
         Range{gil, gil_size}.contains({std::strtoull(arguments, nullptr, 16), 4});
}

}  // namespace profrun::sampler
