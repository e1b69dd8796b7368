#pragma once

#include <cstdint>
#include <utility>

namespace profrun::steps {

/// The rule that the program's own steps replace detected ones, for one stage of one process.
/// The agent applies it to its windows, and the launcher to its statistics.
class StepSource {
 public:
  /// Once the program has ended a step itself, detected steps no longer count.
  [[nodiscard]] bool accepts(bool is_own) const { return is_own || !has_own_steps_; }

  /// Counts an accepted step. Gives how many detected steps it replaces.
  int64_t add(bool is_own) {
    has_own_steps_ = has_own_steps_ || is_own;
    if (is_own) return std::exchange(detected_steps_, 0);
    ++detected_steps_;
    return 0;
  }

  [[nodiscard]] bool has_own_steps() const { return has_own_steps_; }
  /// How many steps the program's first own step would replace.
  [[nodiscard]] int64_t detected_steps() const { return detected_steps_; }

 private:
  bool has_own_steps_ = false;
  int64_t detected_steps_ = 0;
};

}  // namespace profrun::steps
