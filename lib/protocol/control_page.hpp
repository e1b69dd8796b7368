#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "protocol/rank_set.hpp"
#include "sys/fields.hpp"

namespace profrun::protocol {

/// The launcher's order for a window on demand, in absolute steps. An order without a start ends
/// the window that is open or pending.
struct Order {
  /// Which of the processes that have ended no step carry the order out at once.
  enum class AtOnce : uint8_t {
    none,
    unless_training,  ///< Not one that has an optimizer, or has computed gradients.
    all,
  };

  std::optional<int64_t> start;
  std::optional<int64_t> end;
  RankSet ranks;
  AtOnce at_once = AtOnce::none;
  /// These two are for the journal alone.
  int64_t id = 0;
  bool is_for_agents = false;  ///< The fold has acted on its cause for the ranks without one.
  static constexpr std::string_view tag = "order";
  PROFRUN_FIELDS(start, end, ranks, at_once, id, is_for_agents)
};

/// A rank, and the process that holds it now. The pid is 0 for a rank without an agent.
struct RankProcess {
  int rank = 0;
  int32_t pid = 0;
};

/// Carries orders from the launcher to its agents, in a zero-filled file that all of them map.
///
/// One atomic word holds both the number of orders and the furthest step that any rank has begun.
/// An order is published only if that step has not moved since the order was made. So no rank can
/// begin the order's first step without seeing it, and none ever waits.
///
/// Ranks can only raise the word's step, but after a restart their steps go back. So each rank also
/// keeps its own step here, and the launcher recomputes the furthest for every order.
class ControlPage {
 public:
  static constexpr size_t max_rank_text = 1000;

  /// Says that a rank begins `step`, and gives the orders after the first `seen`, which it updates.
  /// `selected` are the ranks of --ranks, as given to publish().
  std::vector<Order> begin_step(int64_t step, uint16_t& seen, RankProcess process = {},
                                const RankSet& selected = {});
  /// Gives the orders as begin_step() does, to a process that is in no step.
  std::vector<Order> read(uint16_t& seen, const RankSet& selected) const;
  /// Says that a rank begins `step`, without reading the orders. Gives the number of orders so far.
  uint16_t move_to(int64_t step, RankProcess process);
  /// The process's steps no longer count for next_step().
  void leave(int32_t pid);

  /// Says that none of the first `orders` has a window still to open on this rank.
  void set_served(int rank, uint16_t orders);
  /// The first order that a new process of this rank must read.
  [[nodiscard]] uint16_t served(int rank) const;

  /// The step after the furthest that a rank is in now.
  [[nodiscard]] int64_t next_step() const;
  /// Publishes the order that `make` gives for next_step(). Only one process may do this.
  /// An order for the `selected` ranks does not list them, so there may be any number.
  Order publish(const std::function<Order(int64_t next_step)>& make, const RankSet& selected = {});

  /// Counts how often the launcher has restored the scratch directory after something emptied it.
  /// An agent that sees the count change puts its own files back.
  void count_repair() { ++repairs_; }
  [[nodiscard]] uint32_t repairs() const { return repairs_.load(std::memory_order_relaxed); }

  /// What turns a time on the monotonic clock into one on the journal's. It is set before the job
  /// starts.
  void set_clock_offset(std::chrono::nanoseconds offset) { clock_offset_ = offset; }
  [[nodiscard]] std::chrono::nanoseconds clock_offset() const { return clock_offset_; }

 private:
  struct Slot {
    int64_t start;  ///< -1 for none.
    int64_t end;
    Order::AtOnce at_once;
    std::array<char, max_rank_text + 1> ranks;  ///< Empty for the ranks of --ranks.
  };
  struct RankState {
    std::atomic<int64_t> next_step;
    std::atomic<int32_t> pid;
    std::atomic<uint16_t> served;
  };
  static constexpr unsigned step_bits = 48;
  static constexpr uint64_t step_mask = (uint64_t{1} << step_bits) - 1;
  /// A launcher's ranks are consecutive, so up to this many have an entry each.
  static constexpr size_t max_ranks = 1024;
  static size_t index_of(int rank) { return static_cast<size_t>(rank) % max_ranks; }
  /// Gives the number of orders so far.
  uint16_t raise_next_step(int64_t step);
  std::vector<Order> read_until(uint16_t published, uint16_t& seen, const RankSet& selected) const;

  std::atomic<uint64_t> word_;
  std::atomic<uint32_t> repairs_;
  std::chrono::nanoseconds clock_offset_;
  std::array<Slot, 16> slots_;
  std::array<RankState, max_ranks> ranks_;
};

}  // namespace profrun::protocol
