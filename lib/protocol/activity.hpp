#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "protocol/event.hpp"

namespace profrun::protocol {

/// What a rank is doing at this moment. The agent keeps it in one word, which the launcher reads
/// along with each stack.
struct Activity {
  int64_t step = 0;  ///< The training step under way.
  std::optional<Phase> phase;
  bool is_evaluating = false;

  [[nodiscard]] uint64_t pack() const {
    const uint64_t slot = phase ? static_cast<uint64_t>(*phase) + 1 : 0;
    return static_cast<uint64_t>(step) << 8U | slot << 1U | (is_evaluating ? 1U : 0U);
  }

  static Activity unpack(uint64_t word) {
    const uint64_t slot = word >> 1U & 0x7FU;
    return {static_cast<int64_t>(word >> 8U) % step_limit,
            slot > 0 && slot <= phase_table.size() ? std::optional(phase_table[slot - 1].phase)
                                                   : std::nullopt,
            (word & 1U) != 0};
  }
};

/// The two words of the agent's memory that the launcher reads.
struct Beacon {
  std::atomic<uint64_t> activity;
  std::atomic<uint64_t> training_thread;  ///< The pthread_t of the last thread to end a step.
};

}  // namespace profrun::protocol
