#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "protocol/rank_set.hpp"

namespace profrun::protocol {

/// A window on demand, in absolute steps. Without a start, it ends what is open or pending.
struct Order {
  std::optional<int64_t> start;
  std::optional<int64_t> end;
  RankSet ranks;
};

/// Carries orders from the launcher to its agents, in a zero-filled file that all of them map.
///
/// One atomic word holds both the number of orders and the furthest step that any rank has begun.
/// An order is published only if that step has not moved since the order was made. So no rank can
/// begin the order's first step without seeing it, and none ever waits.
class ControlPage {
 public:
  static constexpr size_t max_rank_text = 1000;

  /// Says that a rank begins `step`, and gives the orders after the first `seen`, which it updates.
  std::vector<Order> begin_step(int64_t step, uint16_t& seen);
  /// The first half of that alone. Gives the number of orders so far.
  uint16_t advance(int64_t step);
  /// Forgets how far the ranks were, when step numbers start over.
  void rewind();

  /// The first step that no rank has begun.
  [[nodiscard]] int64_t next_step() const;
  /// Publishes the order that `make` gives for next_step(). Only one process may do this.
  Order publish(const std::function<Order(int64_t next_step)>& make);

 private:
  struct Slot {
    int64_t start;  ///< -1 for none.
    int64_t end;
    std::array<char, max_rank_text + 1> ranks;
  };
  static constexpr unsigned step_bits = 48;
  static constexpr uint64_t step_mask = (uint64_t{1} << step_bits) - 1;

  std::atomic<uint64_t> word_;
  std::array<Slot, 16> slots_;
};

}  // namespace profrun::protocol
