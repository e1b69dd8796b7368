#pragma once

#include <sys/types.h>
#include <sys/uio.h>

#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>
#include <vector>

namespace profrun::sampler {

/// Addresses in the other process.
struct Range {
  uintptr_t address = 0;
  size_t size = 0;

  [[nodiscard]] bool contains(Range inner) const {
    return inner.size <= size && inner.address - address <= size - inner.size;
  }
};

/// A field of a copied struct; zero if it lies beyond the copy.
template <typename T = uintptr_t>
T field(std::string_view bytes, size_t offset) {
  T value{};
  if (Range{0, bytes.size()}.contains({offset, sizeof value})) {
    std::memcpy(&value, bytes.data() + offset, sizeof value);
  }
  return value;
}

/// The memory of a process that keeps running while it is read.
class RemoteMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  [[nodiscard]] pid_t pid() const { return pid_; }
  /// Why the process cannot be read at all, as an errno; 0 if it can.
  [[nodiscard]] int access_error() const;

  /// Empty if any of the range is unreadable.
  [[nodiscard]] std::string read(Range range) const;
  /// Zero if it is unreadable.
  [[nodiscard]] uintptr_t pointer_at(uintptr_t address) const {
    return field(read({address, sizeof(uintptr_t)}), 0);
  }

  /// Has the next flush() copy a range into `bytes`, or empty `bytes` if the range is unreadable.
  void queue(Range range, std::string& bytes);
  /// Copies in the order of the queue, with one system call, and one more after each failed range.
  void flush();

 private:
  pid_t pid_;
  std::vector<iovec> local_;
  std::vector<iovec> remote_;
  std::vector<std::string*> copies_;
};

/// Copies of the ranges that the last few walks of a stack needed. Taking them all anew in one
/// system call is cheaper than following pointers, and leaves the stack little time to change.
class Snapshot {
 public:
  /// Queues the ranges in the order in which the last walk used them.
  void queue(RemoteMemory& memory);
  /// The bytes of `range`, until the next queue(); empty if they are unreadable. If the snapshot
  /// lacks them, it gains all of `surroundings`, which must contain `range`.
  std::string_view at(const RemoteMemory& memory, Range range, Range surroundings);
  std::string_view at(const RemoteMemory& memory, Range range) { return at(memory, range, range); }

 private:
  struct Piece {
    uintptr_t address = 0;
    std::string bytes;
    /// The last walk that used the piece, and how many other pieces that walk had used before.
    int64_t walk = 0;
    size_t rank = 0;
    bool is_superseded = false;
  };
  std::string_view use(size_t index, Range range);

  std::vector<Piece> pieces_;
  int64_t walk_ = 0;
  size_t used_ = 0;
  size_t last_used_ = 0;
};

}  // namespace profrun::sampler
