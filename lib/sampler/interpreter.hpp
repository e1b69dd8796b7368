#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "sampler/frames.hpp"
#include "sampler/stack_walker.hpp"
#include "sampler/unreadable.hpp"

namespace profrun::sampler {

struct ThreadStack {
  /// Stable for the thread's life. A later thread may get the same id.
  uint64_t thread = 0;
  /// The thread given to prefer(). Without it, Python's main one: in a forked child, the one that
  /// forked.
  bool is_main = false;
  Gil gil = Gil::released;
  /// Outermost first, and at most 128: of a deeper stack, the outermost 32 and the innermost 96.
  /// Beyond about 1,000 frames, only the innermost.
  std::vector<FrameId> frames;
};

/// The main CPython interpreter of another process. Reading it neither stops nor signals the
/// process, and takes no GIL.
class Interpreter {
 public:
  enum class Threads { main, all };

  /// Null if the process runs no Python, or has not initialised it yet, or is gone: ask again
  /// later. Throws Unreadable for a Python that can never be read. `frames` must outlive the
  /// result.
  static std::unique_ptr<Interpreter> find(pid_t pid, Frames& frames);

  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  /// Valid until the next call. A thread is left out if it has no Python frame, or if its stack
  /// came out torn three times in a row.
  std::span<const ThreadStack> read(Threads threads);
  /// Whether a read() has found that the process has exited, has exec'd or has finalised Python.
  /// find() may then give a new interpreter.
  [[nodiscard]] bool is_gone() const { return is_gone_; }
  /// The same in a process and its forks, and new after each exec.
  [[nodiscard]] std::string_view program_id() const { return runtime_.exec_mark_bytes; }

  /// From now on, read() also reads two words of the process, within its first system call.
  void watch(uintptr_t address) { watched_ = address; }
  /// The watched words at the last read(). None if they were unreadable.
  [[nodiscard]] std::optional<std::array<uint64_t, 2>> words() const;
  /// Takes this thread for the main one, while it runs Python.
  void prefer(uint64_t thread) {
    main_ = std::exchange(preferred_, thread) == thread ? main_ : nullptr;
  }

 private:
  Interpreter(pid_t pid, Runtime runtime, Frames& frames);

  bool take_snapshot(Threads threads);
  void choose_walkers(Threads threads);
  void list_threads();
  void walk();

  RemoteMemory memory_;
  Runtime runtime_;
  CodeCache codes_;
  /// By the address of the thread's state.
  std::map<uintptr_t, StackWalker> walkers_;
  StackWalker* main_ = nullptr;
  uint64_t preferred_ = 0;
  /// The walkers that have yet to give a stack in this read().
  std::vector<StackWalker*> pending_;
  /// The first `stack_count_` are the result. The others keep their memory for later.
  std::vector<ThreadStack> stacks_;
  size_t stack_count_ = 0;
  std::optional<uintptr_t> watched_;
  std::string exec_mark_, status_, first_thread_, word_;
  bool is_gone_ = false;
};

}  // namespace profrun::sampler
