#pragma once

#include <cstdint>
#include <functional>
#include <memory>

#include "sys/worker.hpp"

namespace profrun::agent {

/// Whether a window of torch's profiler must close, in which the process has grown by `growth`
/// bytes, and has `left` to grow. A short window is one that the user has bounded to a few steps.
bool is_at_memory_bound(int64_t growth, int64_t left, bool is_short);

/// Follows the memory of an open window of torch's profiler, which tells nobody how much it holds.
///
/// So this goes by the growth of the whole process. That is read between steps, where no
/// activations are alive, and counted from the end of the first, in which the program may still be
/// setting up.
class WindowMemory {
 public:
  /// Where no step comes for much longer than usual, another thread reads the memory. It calls
  /// `at_bound` again and again, and never after the destructor.
  WindowMemory(bool is_short, std::function<void()> at_bound);
  WindowMemory(const WindowMemory&) = delete;
  WindowMemory& operator=(const WindowMemory&) = delete;
  ~WindowMemory();

  /// Gives whether the window must close.
  bool after_step();

 private:
  struct State;
  std::shared_ptr<State> state_;
  sys::Worker watcher_;
};

}  // namespace profrun::agent
