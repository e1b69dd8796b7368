#pragma once

#include <array>
#include <span>
#include <string>

#include "device/memory.hpp"
#include "device/work.hpp"

namespace sim {

/// What a rank says of its part in an operation.
struct Letter {
  /// Ranks whose signatures differ are not in the same call.
  struct Signature {
    int kind = 0;
    int root = 0;
    size_t bytes = 0;
    bool operator==(const Signature&) const = default;
  };

  std::atomic<uint64_t> number;  ///< Written last, and counted from 1 in each mailbox.
  Nanos ready;
  Signature signature;
  alignas(8) std::array<std::byte, max_moved_bytes> data;
};

/// A ring of letters, which one rank writes.
class Mailbox {
 public:
  explicit Mailbox(std::span<Letter> ring) : ring_(ring) {}

  void post(uint64_t number, Nanos ready, Letter::Signature signature,
            std::span<const std::byte> data) const;
  /// Null until it is posted.
  [[nodiscard]] const Letter* find(uint64_t number) const;

 private:
  std::span<Letter> ring_;
};

/// The shared memory of a communicator: a sparse file, which is unlinked once all ranks have it.
class Mailboxes {
 public:
  /// Between two ranks, in each direction, in one group.
  static constexpr size_t max_grouped_transfers = 16;

  /// Blocks until every rank has come.
  Mailboxes(const std::string& name, int ranks);

  [[nodiscard]] Mailbox collectives(int rank) const;
  [[nodiscard]] Mailbox splits(int rank) const;
  [[nodiscard]] Mailbox sends(int sender, int receiver) const;
  [[nodiscard]] Mailbox receives(int sender, int receiver) const;

  /// Asks to be woken by the next letter of any other rank. Call it before looking for letters.
  void expect_letters(int rank) const;
  /// Wakes those that expect letters.
  void announce(int poster) const;
  void wake(int rank) const;
  [[nodiscard]] uint32_t wakings(int rank) const;
  /// Returns at once if wakings() has moved on from `seen`.
  void sleep(int rank, uint32_t seen) const;

 private:
  struct Header;
  [[nodiscard]] Mailbox mailbox(int rank, int index) const;

  int ranks_;
  Header* header_ = nullptr;
  Letter* letters_ = nullptr;
};

}  // namespace sim
