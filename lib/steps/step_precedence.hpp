#pragma once

#include <cstdint>

namespace profrun::steps {

/// The rule that the program's own steps replace detected ones, for one stage of one attempt.
/// The agent applies it to its windows, and the fold to its statistics.
///
///     step       detected  detected  own   detected  own
///     counts     yes       yes       yes   no        yes
///     replaces   0         0         2     0         0
class StepPrecedence {
 public:
  struct Ruling {
    bool counts = true;
    /// The first detected step. What the stage holds before it must outlast a replacement.
    bool is_first_detected = false;
    int64_t replaces = 0;  ///< How many detected steps no longer count.
  };

  Ruling decide(bool is_detected) {
    if (has_own_steps_) return {.counts = !is_detected};
    if (is_detected) return {.is_first_detected = detected_steps_++ == 0};
    has_own_steps_ = true;
    return {.replaces = detected_steps_};
  }

  [[nodiscard]] bool has_own_steps() const { return has_own_steps_; }

 private:
  int64_t detected_steps_ = 0;
  bool has_own_steps_ = false;
};

}  // namespace profrun::steps
