#include "sampler/remote_memory.hpp"

#include <algorithm>
#include <cerrno>
#include <climits>

namespace profrun::sampler {
namespace {

/// A range that a walk lacks costs a system call, which is worth several unused ranges.
constexpr int64_t walks_remembered = 4;

iovec remote_vector(Range range) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): only the kernel follows the pointer.
  return {reinterpret_cast<void*>(range.address), range.size};
}

}  // namespace

int RemoteMemory::access_error() const {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{nullptr, 1};
  return ::process_vm_readv(pid_, &local, 1, &remote, 1, 0) >= 0 || errno == EFAULT ? 0 : errno;
}

std::string RemoteMemory::read(Range range) const {
  std::string bytes(range.size, '\0');
  const iovec local{bytes.data(), bytes.size()};
  const iovec remote = remote_vector(range);
  if (::process_vm_readv(pid_, &local, 1, &remote, 1, 0) != std::ssize(bytes)) bytes.clear();
  return bytes;
}

void RemoteMemory::queue(Range range, std::string& bytes) {
  bytes.resize(range.size);
  local_.push_back({bytes.data(), bytes.size()});
  remote_.push_back(remote_vector(range));
  copies_.push_back(&bytes);
}

void RemoteMemory::flush() {
  for (size_t next = 0; next < copies_.size();) {
    const size_t count = std::min<size_t>(copies_.size() - next, IOV_MAX);
    const size_t end = next + count;
    ssize_t left = ::process_vm_readv(pid_, &local_[next], count, &remote_[next], count, 0);
    // The kernel stops at the first range that it cannot read.
    while (next < end && left >= std::ssize(*copies_[next])) left -= std::ssize(*copies_[next++]);
    if (next < end) copies_[next++]->clear();
  }
  local_.clear();
  remote_.clear();
  copies_.clear();
}

void Snapshot::queue(RemoteMemory& memory) {
  std::erase_if(pieces_, [&](const Piece& piece) {
    return piece.bytes.empty() || piece.is_superseded || walk_ - piece.walk >= walks_remembered;
  });
  const auto order = [](const Piece& piece) { return std::pair(-piece.walk, piece.rank); };
  if (!std::ranges::is_sorted(pieces_, {}, order)) std::ranges::sort(pieces_, {}, order);
  for (Piece& piece : pieces_) memory.queue({piece.address, piece.bytes.size()}, piece.bytes);
  ++walk_;
  used_ = last_used_ = 0;
}

std::string_view Snapshot::at(const RemoteMemory& memory, Range range, Range surroundings) {
  for (size_t step = 0, index = last_used_; step < pieces_.size(); ++step, ++index) {
    if (index == pieces_.size()) index = 0;
    const Piece& piece = pieces_[index];
    if (!piece.is_superseded && Range{piece.address, piece.bytes.size()}.contains(range)) {
      return use(index, range);
    }
  }
  std::string bytes = memory.read(surroundings);
  if (bytes.empty()) return {};
  // A short string keeps its bytes inside itself, where they would move with the piece.
  bytes.reserve(sizeof(std::string));
  for (Piece& piece : pieces_) {
    if (surroundings.contains({piece.address, piece.bytes.size()})) piece.is_superseded = true;
  }
  pieces_.push_back({surroundings.address, std::move(bytes), -1});
  return use(pieces_.size() - 1, range);
}

std::string_view Snapshot::use(size_t index, Range range) {
  Piece& piece = pieces_[index];
  if (piece.walk != walk_) piece.rank = used_++;
  piece.walk = walk_;
  last_used_ = index;
  return std::string_view(piece.bytes).substr(range.address - piece.address, range.size);
}

}  // namespace profrun::sampler
