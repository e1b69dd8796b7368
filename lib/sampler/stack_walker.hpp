#pragma once

#include <optional>
#include <vector>

#include "sampler/code_cache.hpp"
#include "sampler/gil_wait.hpp"

namespace profrun::sampler {

/// `released` is anything outside Python: native code, I/O or sleep.
enum class Gil { held, awaited, released };

/// Reads the stack of one `PyThreadState`. The steps are apart so that the walkers of all threads
/// can share system calls: queue(), a flush, follow_links(), a check of the code, and resolve().
class StackWalker {
 public:
  struct ThreadState {
    uintptr_t next = 0;
    /// The pthread_t.
    uint64_t id = 0;
    pid_t native_id = 0;
    uintptr_t frame = 0;
    /// The newest chunk of the data stack, which holds the frames of ordinary functions.
    Range chunk;
    /// Zero if the GIL is free.
    uintptr_t gil_holder = 0;
  };

  StackWalker(RemoteMemory& memory, const Runtime& runtime, uintptr_t address)
      : memory_(memory), runtime_(runtime), address_(address) {}

  void queue() { snapshot_.queue(memory_); }
  /// None if the address no longer holds a thread of the interpreter.
  std::optional<ThreadState> state();
  void follow_links(CodeCache& codes);
  /// Gives the frames, outermost first. False if the stack changed while it was read.
  bool resolve(CodeCache& codes, std::vector<FrameId>& frames) const;

  /// These two describe the thread at the last follow_links().
  [[nodiscard]] uint64_t id() const { return state_.id; }
  Gil gil(bool is_main);

 private:
  struct Link {
    /// Zero for a frame that is known not to be running.
    uintptr_t code;
    uintptr_t instruction;
    bool is_generator;
  };

  std::string_view stack_bytes(Range range);
  std::optional<uintptr_t> innermost_frame();
  bool follow(uintptr_t frame);
  bool add_link(std::string_view frame, bool is_outermost);

  RemoteMemory& memory_;
  const Runtime& runtime_;
  uintptr_t address_;
  Snapshot snapshot_;
  ThreadState state_;
  /// Innermost first.
  std::vector<Link> links_;
  bool is_torn_ = false;
  bool reached_outermost_ = false;
  std::optional<GilWaitReader> gil_wait_;
};

}  // namespace profrun::sampler
